"""A `.hdm` file: dimensions and facts."""

import re
from decimal import Decimal
from functools import cached_property
from typing import Literal

from hopcat_core.catalog.hop_types import from_hop
from hopcat_core.hop.node import Node
from hopcat_core.hop.reader import HopReader
from hopcat_core.hop.vault import ALGORITHMS
from hopcat_core.models import sqltext
from hopcat_core.models.kinds.calendar import Calendar, CalendarField
from hopcat_core.models.kinds.dimension import Attribute, Dimension, DimensionRules, Policy
from hopcat_core.models.kinds.fact import Fact, FactKind, Role
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.ranges import Band, Ranges
from hopcat_core.models.secret_sql import with_real_sql
from hopcat_core.models.table import OPEN_END, Query, Table

_FACTS: dict[str, FactKind] = {
    "FACT": "transaction",
    "FACTLESS_FACT": "factless",
    "PERIODIC_SNAPSHOT_FACT": "periodic_snapshot",
    "ACCUMULATING_SNAPSHOT_FACT": "accumulating_snapshot",
    "AGGREGATE_FACT": "aggregate",
}
_HYBRID_POLICIES: dict[str, Policy] = {
    "TYPE1": "type1_version",
    "TYPE2": "type2",
    "TYPE1_PUNCH_THROUGH": "type1",
    "TYPE3_CURRENT": "type1_version",
    "TYPE3_PREVIOUS": "type3",
}
_LEGACY_POLICIES = {"TYPE1": "TYPE1", "TYPE2": "TYPE2", "TYPE3": "TYPE3_CURRENT", "HYBRID": "TYPE1"}
_COUNTED = ("AUTO_INCREMENT", "TABLE_MAXIMUM", "SEQUENCE")
_JUNK_ROLES = "junk_dimension_roles/junk_dimension_role"


class DimensionalReader(HopReader):
    layer, family, aliases = "dm", "dimensional", ("DIMENSION_ALIAS",)

    def build(self, node: Node) -> Table:
        builders = {
            "DIMENSION": self._dimension,
            "DIMENSION_ALIAS": self._alias,
            "JUNK_DIMENSION": self._junk,
            "RANGE_DIMENSION": self._ranges,
            "BRIDGE": self._bridge,
            **dict.fromkeys(_FACTS, self._fact),
        }
        return node.choice("tableType", builders)(node)

    def catalog(self) -> str:
        """The first catalog that a table names for its source, else that of the configuration."""
        configured = super().catalog()
        for node in self.nodes.values():
            reads_contract = node.text("sourceType") == "RECORD_DEFINITION"
            if reads_contract and (name := node.text("sourceCatalogConnection")):
                return name
        return configured

    @cached_property
    def rules(self) -> DimensionRules:
        return DimensionRules(
            version=self.column(self.config, "versionField", "version"),
            valid_from=self.column(self.config, "dateFromField", "date_from"),
            valid_to=self.column(self.config, "dateToField", "date_to"),
            current=self.column(self.config, "currentFlagField", "is_current"),
            load_date=self.column(self.config, "loadDateField", "load_dt"),
            open_end=self.config.moment("openEndSentinel", OPEN_END),
        )

    @cached_property
    def _conformed(self) -> list[tuple[str, str]]:
        """The conformed dimensions: each logical name, with the table that it stands for."""
        entries = self.root.each("conformed_dimensions/conformed_dimension")
        return [(entry.text("logicalName"), entry.text("dimensionTableName")) for entry in entries]

    def _named(self, name: str) -> Table:
        """A table by its own name, else by its logical name as a conformed dimension."""
        labelled = (table for label, table in self._conformed if label.casefold() == name.casefold())
        return self.table(name if self.node(name) else next(labelled, name))

    def _columns(self, node: Node, key: str) -> tuple[str, ...]:
        return tuple(map(self.stored, node.texts(key)))

    def _query(self, node: Node) -> Query:
        kind = self.one_of(node, "sourceType", "SQL", "RECORD_DEFINITION", "PIPELINE")
        if kind != "SQL":
            # Hop alone can run a pipeline, so its rows come from a contract that is named like the table.
            source = self.name_of(node) if kind == "PIPELINE" else node.text("sourceRecordName")
            namespace = "" if kind == "PIPELINE" else node.text("sourceRecordNamespace")
            if namespace not in ("", self.root.project.namespace("sources")):
                source = f"{namespace}/{source}"
            return Query.of_contract(source)
        if not (sql := node.text("sourceSql").rstrip("; \t\r\n")):
            raise node.error("it has no sourceSql.")
        connection = node.text("sourceConnection") or self.config.text(
            "sourceDatabase", self.target.connection
        )
        elsewhere = connection if connection.casefold() != self.target.connection.casefold() else ""
        dialect = self.library.dialect(connection)
        written = node.raw("sourceSql")
        shown = node.project.variables.shown(written).strip().rstrip("; \t\r\n")
        return with_real_sql(Query(sql=shown, written=written, dialect=dialect, connection=elsewhere), sql)

    def _alias(self, node: Node) -> Table:
        name = node.text("referencedDimensionName", self.name_of(node))
        return self.expect(node, self.referenced(node).table(name), Dimension)

    def _surrogate(self, node: Node, strategy: str) -> tuple[str, str]:
        """The surrogate key column and the source column that fills it. Either may be empty."""
        name = node.text("surrogateKeyField") or self.config.text("dimKeyField", "dim_key")
        source = node.text("surrogateKeySourceField", name) if strategy == "USE_SOURCE_FIELD" else ""
        return "" if strategy == "NONE" else self.stored(name), source

    def _dimension(self, node: Node) -> Dimension:
        entries = node.each("attributes/attribute")
        usual = self.choice(node, "scdType", _LEGACY_POLICIES)
        if any(entry.text("scdUpdatePolicy") for entry in entries):
            usual = "TYPE1"
        policies = [self.one_of(entry, "scdUpdatePolicy", usual, *_HYBRID_POLICIES) for entry in entries]
        used = set(policies or [usual])
        type1, type2 = used == {"TYPE1"}, used == {"TYPE2"}  # neither: a hybrid dimension
        attributes = []
        for entry, name in zip(entries, policies, strict=True):
            column = self.column(entry, "fieldName")
            policy = "type1" if type1 else _HYBRID_POLICIES[name]
            previous = self.column(entry, "previousFieldName", f"{column}_prev") if policy == "type3" else ""
            source = entry.text("sourceFieldName") or entry.text("fieldName")
            attributes.append(Attribute(column, source, policy, previous))
        if node.each("outriggers/outrigger"):
            self.refuse(node, "outriggers are not supported. List the key column as an attribute.")
        strategies = ("NONE" if type1 else _COUNTED[0], "NONE", "USE_SOURCE_FIELD", *_COUNTED)
        surrogate, source = self._surrogate(node, self.one_of(node, "surrogateKeyStrategy", *strategies))
        generated = node.text("sourceType").upper() == "DATE_GENERATOR"
        rows = self._calendar(node.one("dateGenerator")) if generated else self._query(node)
        effective = node.text("effectiveDateSourceField") if type2 else ""
        if not (type1 or type2):
            effective = self._event_time(rows)
        name = self.name_of(node).casefold()
        return Dimension(
            **self.common(node),
            rows=rows,
            key=self._columns(node, "natural_keys/natural_key/fieldName"),
            attributes=tuple(attributes),
            versioned=not type1,
            surrogate=surrogate,
            surrogate_source=source,
            effective=effective,
            rules=self.rules,
            label=next((label for label, table in self._conformed if table.casefold() == name), ""),
        )

    def _event_time(self, rows: Query | Calendar) -> str:
        """A hybrid dimension dates its changes by the source column named like the load date, if any."""
        tree = sqltext.parse(rows.sql, rows.dialect) if isinstance(rows, Query) else None
        names = tree.named_selects if tree else []
        return next((name for name in names if name.casefold() == self.rules.load_date.casefold()), "")

    def _calendar(self, node: Node) -> Calendar:
        fields = []
        for field in node.each("fields/field"):
            type_ = from_hop(field.hop_type("hopType"), field.size("length"), field.size("precision"))
            mask = field.text(
                "formatMask", {"boolean": "@is_weekend", "timestamp": "@now"}.get(type_.kind, "")
            )
            if type_.kind in ("date", "timestamp") and not mask.startswith("@"):
                mask = "@date"
            if not mask:
                self.refuse(field, f"the generated field {field.text('name')} needs a formatMask.")
            fields.append(CalendarField(self.column(field, "name"), type_, mask, field.text("locale")))
        usual = Calendar(fields=())
        return Calendar(
            fields=tuple(fields),
            start=node.moment("startDate", usual.start).date(),
            end=node.moment("endDate", usual.end).date(),
            reference=node.moment("referenceDate").date() if node.text("referenceDate") else None,
            day_offset=node.number("dayOffset") + 7 * node.number("weekOffset"),
            month_offset=node.number("monthOffset"),
        )

    def _junk(self, node: Node) -> Junk:
        strategy = self.one_of(
            node, "surrogateKeyStrategy", *_COUNTED, "COMPUTE_HASH_KEY", "USE_SOURCE_FIELD"
        )
        surrogate, source = self._surrogate(node, strategy)
        digest = ALGORITHMS.get(self.one_of(node, "hashCodeStrategy", "INTEGER_LEGACY", "NONE", *ALGORITHMS))
        hash_column = self.column(node, "hashCodeField", "hashcode") if digest else ""
        if strategy == "COMPUTE_HASH_KEY" or (node.flag("useSurrogateKeyAsHashCodeField") and not source):
            hash_column = surrogate
            if not digest:
                self.refuse(node, f"a hash as key needs a hashCodeStrategy among {', '.join(ALGORITHMS)}.")
        loaded_from = [node]
        if node.flag("loadFromFactTable") or node.text("sourceType").upper() == "FACT_TABLE":
            name = self.name_of(node).casefold()
            fact_name = node.text("sourceFactTableName") or node.text("factTableName")
            loaded_from = [
                fact
                for fact in self.nodes.values()
                if self.name_of(fact).casefold() == fact_name.casefold()
                or name in map(str.casefold, fact.texts(f"{_JUNK_ROLES}/junkDimensionTableName"))
            ]
            if not loaded_from:
                raise node.error(f"it is filled from the fact '{fact_name}', which this model lacks.")
        return Junk(
            **self.common(node),
            rows=tuple(map(self._query, loaded_from)),
            fields=self._columns(node, "key_fields/key_field/fieldName"),
            surrogate=surrogate,
            surrogate_source=source,
            hash_column=hash_column,
            algorithm=digest or "md5",
            load_date=self.rules.load_date,
        )

    def _ranges(self, node: Node) -> Ranges:
        def bound(band: Node, key: str) -> Decimal | None:
            if (text := band.text(key)) and not re.fullmatch(
                r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text
            ):
                raise node.error(f"{key} must be a number, not '{text}'.")
            return Decimal(text) if text else None

        bands = (
            Band(band.text("label"), bound(band, "lowerBound"), bound(band, "upperBound"))
            for band in node.each("bands/band")
        )
        return Ranges(**self.common(node), bands=tuple(bands), fallback=node.text("fallBackLabel", "unknown"))

    def _key_column(self, role: Node, dimension: str) -> str:
        stem = role.text("roleName") or re.sub(r"(?i)^dim_", "", dimension)
        return self.column(role, "foreignKeyColumn", f"{stem}_key")

    def _role(self, fact: Node, node: Node) -> Role:
        """A fact's reference to a dimension: its key is looked up, copied or made from a date."""
        name, source = node.text("dimensionTableName"), node.text("sourceFieldName")
        dimension = self.expect(fact, self._named(name), Dimension)
        column = self._key_column(node, name)
        fields = (source,) if source else dimension.key
        first = next(iter(fields), "").casefold()
        plain = not (dimension.versioned or dimension.surrogate)
        holds_key = first == dimension.surrogate_source.casefold() or (
            plain and first == column.casefold() == next(iter(dimension.key), "").casefold()
        )
        how: Literal["lookup", "copy", "date_key"] = "lookup"
        if node.flag("truncateToDateKey"):
            how = "date_key"
        elif not node.flag("forceDimensionLookup") and (node.flag("skipDimensionLookup") or holds_key):
            how = "copy"
        return Role(dimension, column, fields if how == "lookup" else fields[:1], how)

    def _fact(self, node: Node) -> Fact:
        kind = node.choice("tableType", _FACTS)
        accumulates = kind == "accumulating_snapshot"
        grain = self._columns(node, "grain_keys/grain_key/fieldName") if accumulates else ()
        snapshot = self._columns(node, "snapshotDateField") if kind == "periodic_snapshot" else ()
        measures = self._columns(node, "measures/measure/fieldName")
        columns: list[str | Role] = [
            self._role(node, role) for role in node.each("dimension_roles/dimension_role")
        ]
        columns += self._columns(node, "degenerate_dimensions/degenerate_dimension/fieldName")
        for role in node.each("range_dimension_roles/range_dimension_role"):
            ranges = self.expect(node, self._named(role.text("rangeDimensionTableName")), Ranges)
            column = self.column(role, "targetFieldName", ranges.name)
            columns.append(Role(ranges, column, (role.text("sourceFieldName"),)))
        for role in node.each(_JUNK_ROLES):
            junk = self.expect(node, self._named(role.text("junkDimensionTableName")), Junk)
            columns.append(Role(junk, self._key_column(role, junk.name), junk.fields))
        if base := node.text("baseFactTableName"):
            self.expect(node, self.table(base), Fact)
        taken = [column.column if isinstance(column, Role) else column for column in columns]
        process = [node.text(f"business_process/{key}") for key in ("business", "level1", "level2", "level3")]
        return Fact(
            **self.common(node),
            query=self._query(node),
            fact_kind=kind,
            columns=(*(name for name in snapshot + grain if name not in taken), *columns, *measures),
            measures=measures,
            mode="merge" if accumulates else None,
            grain=grain,
            as_of=node.text("dimensionLookupDateField"),
            process=tuple(process) if any(process) else (),
            grain_text=node.raw("grain") or ", ".join(grain),
        )

    def _bridge(self, node: Node) -> Fact:
        roles = []
        for reference in node.each("dimension_refs/dimension_ref"):
            name = reference.text("dimensionTableName")
            column = self._key_column(reference, name)
            roles.append(Role(self.expect(node, self._named(name), Dimension), column, (column,), "copy"))
        weight = self._columns(node, "weightField")
        return Fact(
            **self.common(node),
            query=self._query(node),
            fact_kind="bridge",
            columns=(*roles, *weight),
            measures=weight,
            mode="merge",
            grain=tuple(role.column for role in roles),
        )
