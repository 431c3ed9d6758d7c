"""What hopcat needs to know of a model's SQL before running it."""

from functools import cache
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError
from hopcat_core.models.secret_sql import as_digits, as_names

if TYPE_CHECKING:
    from sqlglot import exp

_SQLGLOT_DIALECTS = {"postgresql": "postgres", "mssql": "tsql"}
_VOLATILE = (
    r"(?i)\b(current_(date|time|timestamp)|localtime(stamp)?)\b"
    r"|\b(now|today|age|rand|random|nextval|\w*uuid\w*|(clock|statement|transaction|get_current)_timestamp)\s*\("
)


@cache
def sqlglot_dialect(name: str) -> str:
    """sqlglot's name for a connection's dialect. One that only SQLAlchemy knows is read as standard SQL."""
    from importlib.metadata import entry_points

    import sqlglot

    own = _SQLGLOT_DIALECTS.get(name, name)
    if sqlglot.Dialect.get(own) is None and entry_points(group="sqlalchemy.dialects", name=name):
        return ""
    return own


@cache
def parse(sql: str, dialect: str) -> "exp.Query | None":
    """The query's tree, shared between callers; None if sqlglot cannot read it, though the engine may."""
    import sqlglot
    from sqlglot import exp

    try:
        reader = sqlglot.Dialect.get_or_raise(sqlglot_dialect(dialect))
    except ValueError as error:
        raise ProjectError(str(error)) from None
    try:
        trees = [
            tree for tree in reader.parse(as_digits(sql)) if tree and not isinstance(tree, exp.Semicolon)
        ]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    if len(trees) != 1 or trees[0].find(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Drop, exp.Create):
        raise ProjectError(f"A model's SQL must be one SELECT, and this is not: {sql[:80]}")
    return trees[0] if isinstance(trees[0], exp.Query) else None


def table_names(sql: str, dialect: str) -> set[tuple[str, str]]:
    """Schema and name of each table that the SQL reads, in lower case. Every word, if it cannot be parsed."""
    import re

    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    if (tree := parse(sql, dialect)) is None:
        return {("", (quoted or word).casefold()) for quoted, word in re.findall(r'"([^"]+)"|(\w+)', sql)}
    return {
        (table.db.casefold(), table.name.casefold())
        for scope in traverse_scope(tree)
        for table in scope.tables
        if isinstance(table, exp.Table) and (table.db or table.name not in scope.cte_sources)
    }


def is_volatile(sql: str, dialect: str) -> bool:
    """Whether the SQL asks for the time or for a random value, so that two runs may differ."""
    import re

    tree = parse(sql, dialect)
    return bool(re.search(_VOLATILE, tree.sql(comments=False) if tree else sql))


def translate(sql: str, dialect: str, to: str) -> str:
    if not dialect or sqlglot_dialect(dialect) == sqlglot_dialect(to):
        return sql
    if (tree := parse(sql, dialect)) is None:
        raise ProjectError(f"This SQL cannot be read as {dialect}, so it cannot be run on {to}: {sql[:80]}")
    return as_names(tree.sql(sqlglot_dialect(to))) if "${" in sql else tree.sql(sqlglot_dialect(to))
