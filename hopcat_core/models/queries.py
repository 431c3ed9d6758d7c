"""What a table's queries read."""

from hopcat_core.catalog import Contract
from hopcat_core.models import sqltext
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.modelset import ModelSet
from hopcat_core.models.table import Query, Table


def contract_fields(models: ModelSet, table: Table, source: str) -> list[str]:
    """The fields of a contract that the table's queries name, or pass on to the table through a `*`."""
    from sqlglot import exp

    names, read = models.contracts[source].layout.names, set[str]()
    for query in table.queries:
        tree = sqltext.parse(query.sql, models.dialect(table, query))
        if tree is None or (tree.is_star and isinstance(table, SqlTable)):
            return names
        read.update(column.name.casefold() for column in tree.find_all(exp.Column))
        read.update(map(str.casefold, table.query_fields if tree.is_star else ()))
    return [name for name in names if name.casefold() in read]


def change_feeds(models: ModelSet, table: Table) -> list[Contract]:
    """The contracts that the table reads directly, and that deliver only changes."""
    return [contract for contract in models.contracts.all(table.sources) if not contract.is_snapshot]


def is_derived(models: ModelSet, table: Table) -> bool:
    """Whether its queries read only tables of the models, and so can be asked for the same rows again."""
    for query in table.queries:
        names = sqltext.table_names(query.sql, models.dialect(table, query))
        refs = {(ref.target.schema.casefold(), ref.physical.casefold()) for ref in query.refs}
        if query.sources or not names or not all(name in refs or models.named(*name) for name in names):
            return False
    return bool(table.queries)


def is_repeatable(models: ModelSet, table: Table) -> bool:
    """Whether its queries return the same rows while its contracts and the models' tables stay the same."""
    for query in (query for query in table.queries if not query.is_whole_contract):
        from sqlglot import exp

        dialect = models.dialect(table, query)
        tree = sqltext.parse(query.sql, dialect)
        if (
            query.connection
            or tree is None
            or tree.find(exp.Anonymous)
            or sqltext.is_volatile(query.sql, dialect)
        ):
            return False
        known = {(ref.target.schema.casefold(), ref.physical.casefold()) for ref in query.refs}
        known |= {("", alias) for alias, _ in query.sources}
        for schema, name in sqltext.table_names(query.sql, dialect) - known:
            named = models.named(schema, name)
            if named is None or (schema and schema != _schema_of(models, named)):
                return False
    return True


def _schema_of(models: ModelSet, table: Table) -> str:
    return (table.target.schema or models.project.connection(table.target.connection).schema).casefold()


def keeps_every_row(models: ModelSet, table: Table, query: Query) -> bool:
    """Whether the query only picks or computes columns of one table."""
    from sqlglot import exp

    tree = sqltext.parse(query.sql, models.dialect(table, query))
    if not isinstance(tree, exp.Select) or tree.find(exp.Subquery, exp.AggFunc):
        return False
    return {clause for clause, value in tree.args.items() if value} <= {"expressions", "from_", "order"}
