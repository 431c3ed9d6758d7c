"""Pieces of SELECT statements that every engine spells alike."""

from collections.abc import Iterable, Mapping


def numbered(prefix: str, values: Iterable[str]) -> dict[str, str]:
    return {f"{prefix}{i}": value for i, value in enumerate(values)}


def aliased(values: Mapping[str, str]) -> str:
    return ", ".join(f"{sql} AS {alias}" for alias, sql in values.items())


def over(key: Iterable[str], *order: str) -> str:
    clauses = {"PARTITION BY": ", ".join(key), "ORDER BY": ", ".join(order)}
    return f"OVER ({' '.join(f'{word} {terms}' for word, terms in clauses.items() if terms)})"


def up_to(key: Iterable[str], *order: str) -> str:
    """A window of the key's rows up to and including this one."""
    return f"{over(key, *order)[:-1]} ROWS UNBOUNDED PRECEDING)"


def union(selects: Iterable[str]) -> str:
    """The queries joined by UNION ALL, as a relation."""
    return "(" + "\nUNION ALL\n".join(selects) + ")"


def layered(relation: str, *layers: Mapping[str, str]) -> str:
    """The relation with further columns. Each layer can use those before it."""
    for layer in layers:
        relation = f"(SELECT *, {aliased(layer)}\nFROM {relation} AS layer)"
    return relation


def one_per(key: Iterable[str], order: Iterable[str], relation: str) -> str:
    """The relation's first row, in that order, for each key."""
    ranked = layered(relation, {"nth": f"row_number() {over(key, *order)}"})
    return f"(SELECT * FROM {ranked} AS ranked WHERE nth = 1)"
