"""Where a look at a source goes on from, and the doubts that make it start again."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec

from hopcat_core.base.files import digest
from hopcat_core.base.layout import Column
from hopcat_core.base.signature import signature
from hopcat_core.catalog import Contract


class Position(msgspec.Struct, frozen=True, tag_field="method"):
    """Each method adds what it goes on from, and has its name as its tag."""

    premises: dict[str, str]
    """A digest of each thing that must stay as it is, under the phrase that says that it did not."""

    def text(self) -> str:
        return msgspec.json.encode(self).decode()


P = TypeVar("P", bound=Position)


def digests(premises: Mapping[str, object]) -> dict[str, str]:
    return {doubt: signature(value) for doubt, value in premises.items()}


def stored_premises(contract: Contract, columns: Sequence[Column], place: object) -> dict[str, str]:
    """The `digests` for files or an Iceberg table. `place` has its variables filled in."""
    settings = contract.deliveries
    fields = [
        (column.name, column.physical, str(column.type), column.exact, contract.format_of(column.name))
        for column in columns
    ]
    return digests(
        {
            "the source's location or its settings changed": digest(place),
            "the fields, their types or their formats changed": fields,
            "the settings of its deliveries changed": (
                str(settings.rejects),
                settings.file_field,
                settings.as_of_pattern,
            ),
        }
    )


def resumed(kind: type[P], text: str | None, premises: Mapping[str, str]) -> tuple[P | None, str]:
    """The position to go on from; or None, and the doubt. A first look has neither."""
    if text is None:
        return None, ""
    try:
        old = msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return None, "the look before used another method"
    doubts = (doubt for doubt, digest in premises.items() if old.premises.get(doubt) != digest)
    return (None, doubt) if (doubt := next(doubts, "")) else (old, "")
