"""Rows that a source hides from its reader, and a contract's consent to that.

The consent names one filter by a digest of its description, so it ends when the policy changes.
"""

import re
from collections.abc import Iterable

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import digest
from hopcat_core.catalog.contract import Contract

_MAX_CHARACTERS = 2000
"""A harvest must be able to store the description whole."""


def described(filters: Iterable[str]) -> str:
    """One phrase for all that hides rows of a source; empty if nothing does. It is its own description."""
    text = "; ".join(sorted(set(filters)))
    return text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS // 2]}… ({digest(text)})"


def filter_id(description: str) -> str:
    return digest(description)[:10]


def unaccepted(contract: Contract, description: str) -> bool:
    """Whether rows are hidden in a way that the contract does not accept."""
    return bool(description) and contract.accepted_filter != filter_id(description)


def acceptance(contract: Contract, description: str) -> tuple[str, ...]:
    """The words of the command that makes the contract accept this filter."""
    return "hopcat", "catalog", "set", contract.name, "--filtered-rows", filter_id(description)


def checked_filter_id(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{10}", text):
        raise ProjectError(
            f"'{text}' names no row filter. `hopcat gate` shows the policy, and the id for --filtered-rows."
        )
    return text
