"""Gives contracts their sources' comments as descriptions.

A description follows its comment until someone writes another. To tell the two apart, a contract keeps a
digest of each comment that it took.
"""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.layout import by_name
from hopcat_core.base.signature import signature
from hopcat_core.catalog import Contract
from hopcat_core.project import Project
from hopcat_core.sources.kinds import TABLE, Comments

T = TypeVar("T")


def with_comments(project: Project, results: Sequence[Contract | T]) -> list[Contract | T]:
    """The results, with each contract described by its source's comments. Other results pass through."""
    found = sources.comments(project, [result for result in results if isinstance(result, Contract)])
    return [
        _commented(result, found[result.key])
        if isinstance(result, Contract) and result.key in found
        else result
        for result in results
    ]


def _commented(contract: Contract, comments: Comments) -> Contract:
    descriptions, taken = {TABLE: contract.description, **contract.field_descriptions}, {}
    own = (column for column in contract.layout.columns if column.name not in contract.derived)
    for name, physical in ((TABLE, TABLE), *((column.name, column.physical) for column in own)):
        now = descriptions.get(name, "")
        if now and contract.taken_comments.get(name) != signature(now):
            continue
        descriptions[name] = comment = (by_name(physical, comments.items()) or "").strip()
        if comment:
            taken[name] = signature(comment)
    description = descriptions.pop(TABLE)
    fields = {name: text for name, text in descriptions.items() if text}
    return replace(contract, description=description, field_descriptions=fields, taken_comments=taken)
