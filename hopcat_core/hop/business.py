"""A `.hbv` file: the Business Vault."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.base.sql import quote
from hopcat_core.catalog import registered_models
from hopcat_core.hop.node import Node
from hopcat_core.hop.reader import HopReader
from hopcat_core.hop.vault import VaultReader
from hopcat_core.models.kinds.pit import Pit
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.scd2 import Scd2, Scd2Input
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.table import OPEN_END, OPEN_START, Field, Table
from hopcat_core.models.templates import Templates

_CADENCES: dict[str, Literal["daily", "weekly", "monthly"]] = {
    "DAILY": "daily", "WEEKLY": "weekly", "MONTHLY": "monthly",
}  # fmt: skip
_ANCHORS: dict[str, Literal["end", "start"]] = {"END_OF_PERIOD": "end", "START_OF_PERIOD": "start"}
_STARTS: dict[str, Literal["satellites", "parent", "fixed"]] = {
    "EARLIEST_PARTICIPATING_SATELLITE_LOAD": "satellites",
    "EARLIEST_HUB_LOAD": "parent",
    "FIXED_DATE": "fixed",
}


class BusinessReader(HopReader):
    layer, family = "bv", "business-vault"

    def build(self, node: Node) -> Table:
        builders = {"SCD2": self._scd2, "PIT": self._pit, "BUSINESS_TABLE": self._sql}
        return node.choice("tableType", builders)(node)

    @cached_property
    def _vaults(self) -> list[VaultReader]:
        files = self.root.texts("dataVaultModelPath")
        files += self.root.texts("dv_references/dv_reference/referencedModelFilename")
        return [self.library.open(VaultReader, self.path(file)) for file in dict.fromkeys(files)]

    def _vault_table(self, node: Node, name: str) -> Table:
        for vault in self._vaults:
            if vault.node(name):
                return vault.table(name)
        raise node.error(
            unknown("vault table", name, (known for vault in self._vaults for known in vault.nodes))
        )

    def _satellites(self, node: Node) -> list[Satellite]:
        tables = (self._vault_table(node, name) for name in node.texts("derivatives/derivative/dvTableName"))
        if not (satellites := [table for table in tables if isinstance(table, Satellite)]):
            raise node.error("its derivatives name no satellite.")
        return satellites

    def _scd2(self, node: Node) -> Scd2:
        config, satellites = self.config, self._satellites(node)
        if not node.flag("includeHashKey"):
            self.refuse(node, "includeHashKey is off, which mixes the histories of all keys. Turn it on.")
        usual_time = config.text("functionalTimestampField", satellites[0].rules.load_date)
        time = self.column(node, "functionalTimestampField", usual_time)
        mappings = node.each("field_mappings/field_mapping")
        settings = [
            (setting.text("satelliteName"), setting)
            for setting in node.each("satellite_configs/satellite_config")
        ]
        inputs = []
        for satellite in satellites:
            own = by_name(satellite.name, settings) or node.one("satellite_config")
            columns = [
                Field(
                    self.column(mapping, "targetFieldName", mapping.text("sourceFieldName")),
                    mapping.text("sourceFieldName"),
                )
                for mapping in mappings
                if mapping.text("satelliteName").casefold() == satellite.name.casefold()
            ]
            label = own.text("sourceIndicatorValue", satellite.name)
            if len(satellites) == 1:
                columns = columns or [
                    Field(attribute.name, attribute.name)
                    for attribute in satellite.attributes
                    if attribute.name != time
                ]
                label = "" if satellite.store_record_source else satellite.name
            own_time = self.column(own, "functionalTimestampField", time)
            inputs.append(Scd2Input(satellite, tuple(columns), own_time, label))
        return Scd2(
            **self.common(node),
            inputs=tuple(inputs),
            time=time,
            valid_from=self.column(node, "validFromField", config.text("validFromField", "valid_from")),
            valid_to=self.column(node, "validToField", config.text("validToField", "valid_to")),
            open_start=config.moment("openStartSentinel", OPEN_START),
            open_end=config.moment("openEndSentinel", OPEN_END),
            incremental=self.choice(node, "buildMode", {"FULL_REBUILD": False, "INCREMENTAL": True}),
            business_key=False,
        )

    def _pit(self, node: Node) -> Pit:
        satellites = self._satellites(node)
        start = self.choice(node, "rangeStart", _STARTS)
        end = self.one_of(node, "rangeEnd", "NOW_MINUS_HORIZON", "NOW", "FIXED_DATE")
        return Pit(
            **self.common(node),
            parent=satellites[0].parent,
            satellites=tuple(satellites),
            snapshot=self.column(node, "snapshotDateField", "snapshot_date"),
            cadence=self.choice(node, "cadence", _CADENCES),
            anchor=self.choice(node, "snapshotAnchor", _ANCHORS),
            start=node.moment("rangeStartFixed").date() if start == "fixed" else start,
            end=node.moment("rangeEndFixed").date() if end == "FIXED_DATE" else None,
            horizon_days=0 if end == "NOW" else node.number("horizonDays", 1),
            pointer_suffix=self.column(node, "satellitePointerSuffix", "_ldts"),
        )

    def _sql(self, node: Node) -> SqlTable:
        def source(name: str, table: str) -> str:
            for sql_source in node.each("sql_sources/sql_source"):
                declared = sql_source.text("sourceName").casefold(), sql_source.text("tableName").casefold()
                if declared == (name.casefold(), table.casefold()):
                    return quote(
                        self.stored(sql_source.text("schemaName")), self.column(sql_source, "tableName")
                    )
            return quote(self.stored(table))

        common = self.common(node)
        common["target"] = target = replace(self.target, schema=self.stored(node.text("schemaName")))
        macros, defaults = self._macros
        templates = Templates(self.root.project.variables, self._ref, source, macros, defaults)
        this, dialect = quote(target.schema, common["physical_name"]), self.library.dialect(target.connection)
        if not node.raw("sqlQuery"):
            raise node.error("it has no sqlQuery.")
        try:
            query = templates.query(node.raw("sqlQuery"), this, dialect=dialect)
        except ProjectError as error:
            raise node.error(str(error)) from None
        view = self.choice(node, "materialization", {"VIEW": True, "TABLE": False})
        return SqlTable(**common, query=replace(query, written=node.raw("sqlQuery")), view=view)

    @cached_property
    def _macros(self) -> tuple[str, dict[str, str]]:
        """The text and the variables of the chosen macro libraries."""
        known = self.library.metadata("jinja-macro-library")
        names = [name.strip() for name in self.config.text("jinjaMacroLibraries").split(",") if name.strip()]
        text, variables = "", {}
        for name in names or [name for name, candidate in known.items() if candidate.flag("enabled")]:
            if (library := by_name(name, known.items())) is None:
                raise self.root.error(unknown("macro library", name, known))
            for variable in library.each("variable") + library.each("variables"):
                variables[variable.text("name")] = variable.exact("value")
            for macro in library.each("macro") + library.each("macros"):
                body = macro.raw("jinjaSource")
                whole = re.search(r"\{%-?\s*macro\b", body)
                text += body if whole else f"{{% macro {macro.text('name')}() %}}{body}{{% endmacro %}}"
        return text, variables

    def _ref(self, *names: str) -> Table:
        *model, name = names
        known: list[str] = []
        for reader in self._models_named(model[0]) if model else self._nearby_models():
            if reader.node(name):
                return reader.table(name)
            known += reader.nodes
        raise ProjectError(f"ref({', '.join(map(repr, names))}): {unknown('table', name, known)}")

    def _nearby_models(self) -> Iterator[HopReader]:
        """Where `ref('table')` looks, in order: this model, its vaults, then other Business Vault models."""
        yield self
        yield from self._vaults
        pointed = map(self.path, self.root.texts("bv_references/bv_reference/referencedModelFilename"))
        for path in (*pointed, *sorted(self.root.path.parent.glob("*.hbv"))):
            yield self.library.open(BusinessReader, path)

    def _models_named(self, model: str) -> Iterator[HopReader]:
        """The models that `ref('model', 'table')` looks in. One name may be both a `.hdv` and a `.hbv`."""
        for base in self._bases(re.sub(r"(?i)\.h[db]v$", "", model)):
            for kind, suffix in ((VaultReader, ".hdv"), (BusinessReader, ".hbv")):
                if (path := Path(f"{base}{suffix}")).is_file():
                    yield self.library.open(kind, path)

    def _bases(self, model: str) -> Iterator[Path]:
        """Where a model of that name may be, without its extension."""
        project, name = self.root.project, Path(model).name.casefold()
        pointed = self.root.texts("dataVaultModelPath") + self.root.texts("*/*/referencedModelFilename")
        for path in (self.root.path, *map(self.path, pointed)):
            if path.stem.casefold() == name:
                yield path.with_suffix("")
        yield self.path(model)
        yield project.path(model)
        for registered, file in registered_models(project, self.catalog()):
            if registered.casefold() == name:
                yield project.path(file).with_suffix("")
