"""Which sources and tables have which rules. No connection is opened."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.catalog import Contract, InDatabase
from hopcat_core.hop.lineage_records import table_namespace
from hopcat_core.models import ModelSet, Table
from hopcat_core.quality.rules import Rule, RuleBook, lacks_field

Side = Literal["source", "target"]


@dataclass(frozen=True)
class Subject:
    key: str
    """A contract's record key, or a table's id."""
    contract: Contract
    """The contract; for a table, a record without fields that says where it is stored."""
    rules: tuple[Rule, ...]


def matches(name: str, pattern: str) -> bool:
    return name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())


def subjects(
    models: ModelSet, side: Side, *, tables: Iterable[Table] | None = None, rule_sets: Sequence[str] = ()
) -> list[Subject]:
    """The sources or tables that have rules.

    `tables` narrows them to those tables, or to the sources that those are made from. `rule_sets` are
    added to every subject.
    """
    settings = models.group.quality
    book = RuleBook(models.project, settings)
    written = settings.sources if side == "source" else settings.targets
    if side == "source":
        contracts = models.sources
        wanted = set(contracts if tables is None else models.sources_of(tables))
    else:
        contracts = {table.id: _stored(models, table) for table in models.tables}
        wanted = set(contracts) if tables is None else {table.id for table in tables}
    names = [contract.name for contract in contracts.values()]
    for pattern in written:
        if not any(matches(name, pattern) for name in names):
            raise ProjectError(f"`quality` of the group '{models.name}': {unknown(side, pattern, names)}")
    found = []
    for key, contract in contracts.items():
        where = f"The quality rules of {contract.name}"
        specs = [spec for name, own in written.items() if matches(contract.name, name) for spec in own]
        rules = [
            *book.written(specs, where),
            *(rule for binding in contract.quality_rules for rule in book.bound(binding, where)),
            *(rule for name in rule_sets for rule in book.rule_set(name, where)),
        ]
        if vague := next(filter(lacks_field, rules), None):
            raise ProjectError(f"{where}: '{vague.name}' names no column. Give it one.")
        if rules and key in wanted:
            found.append(Subject(key, contract, tuple(dict.fromkeys(rules))))
    return found


def _stored(models: ModelSet, table: Table) -> Contract:
    """Where a table is, with the bindings that its published record has been given."""
    model = models.model_of(table)
    assert model is not None
    namespace = table_namespace(models.project, model)
    published = models.catalog_of(model).get(namespace, table.name)
    return Contract(
        namespace=namespace,
        name=table.name,
        location=InDatabase(table.target.connection, table.target.schema, table.physical),
        quality_rules=published.quality_rules if published else (),
    )
