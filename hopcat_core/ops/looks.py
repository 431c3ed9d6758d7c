"""The latest look at each source, whether a harvest, a live gate or a refresh took it.

A look keeps what was found, not what was concluded. So it can be judged again when the contract, the models
or the policy change, without opening the source.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from hopcat_core.base.errors import Forbidden, HopcatError, SourceError, SourceGone, Unreachable
from hopcat_core.base.files import digest
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.stored import location_parts
from hopcat_core.ops.harvest_run import WORKING, HarvestRun
from hopcat_core.ops.store import Ops, OpsTable, batches, marks, now, open_ops
from hopcat_core.project import Project

if TYPE_CHECKING:
    from hopcat_core.sources import Discovery

LOOK = OpsTable(
    "hopcat_look",
    {"catalog": 255, "subject_key": 512, "looked_at": "ts", "harvest_run_id": 64, "content": "text"},
    ("catalog", "subject_key"),
)
ERRORS: dict[str, type[SourceError]] = {
    "gone": SourceGone,
    "forbidden": Forbidden,
    "unreachable": Unreachable,
}
"""The error that each `cause` of a failed look stands for."""


class Look(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    catalog: str
    subject_key: str
    looked_at: datetime
    harvest_run_id: str = ""
    """Empty unless a stored harvest took it."""
    layout: Layout | None = None
    odd_files: dict[str, Layout] = {}
    schema: str = ""
    row_filters: tuple[str, ...] = ()
    cause: str = ""
    """Why there is no layout, as `message` says in the source's words."""
    message: str = ""
    location: str = ""
    """A digest of where the contract pointed; empty if that is not known."""
    contract: Layout | None = None
    """The layout that it was compared with, unless that equals `layout`."""
    contract_fingerprint: str = ""


def location_of(contract: Contract) -> str:
    return digest(location_parts(contract))


def of_discovery(catalog: str, contract: Contract, found: "Discovery") -> Look:
    promised = contract.layout
    return Look(
        catalog=catalog,
        subject_key=contract.key,
        looked_at=now(),
        layout=found.layout,
        odd_files={printable(name): layout for name, layout in found.odd_files.items()},
        schema=found.schema,
        row_filters=found.row_filters,
        cause=next((cause for cause, error in ERRORS.items() if isinstance(found.error, error)), ""),
        message=printable(str(found.error or "")),
        location=location_of(contract),
        contract=None if promised == found.layout else promised,
    )


def printable(text: str) -> str:
    """The text with what is not UTF-8 escaped, since a file's name may hold any bytes."""
    return text.encode(errors="backslashreplace").decode()


def of_harvest(run: HarvestRun, contracts: Mapping[str, Contract], *, stored: bool = True) -> Iterator[Look]:
    """A look for each subject of a run.

    `contracts` are those it was compared with, where they are at hand.
    """
    working = contracts if run.expected_baseline == WORKING else {}
    for subject in run.subjects:
        key = subject.subject_key
        layout, contract = run.layouts.get(key), run.expected.get(key)
        yield Look(
            catalog=subject.catalog_connection,
            subject_key=key,
            looked_at=run.finished_at or now(),
            harvest_run_id=run.harvest_run_id if stored else "",
            layout=layout,
            odd_files=run.odd_files.get(key, {}),
            schema=subject.schema_name or "",
            row_filters=(subject.message or "",) if subject.cause == "filtered" else (),
            cause="" if layout else subject.cause,
            message="" if layout else subject.message or "",
            location=location_of(working[key]) if key in working else "",
            contract=None if contract is layout else contract,
            contract_fingerprint=subject.contract_fingerprint,
        )


def store_looks(ops: Ops, looks: Iterable[Look]) -> None:
    """Store each look in place of its source's last one, unless the stored look is later."""
    with ops.transaction():
        ops.create(LOOK)
        by_catalog: dict[str, dict[str, Look]] = {}
        for look in looks:
            by_catalog.setdefault(look.catalog, {})[look.subject_key] = look
        for catalog, new in by_catalog.items():
            earliest = min(look.looked_at for look in new.values())
            for row in ops.select(LOOK, "catalog = ? AND looked_at > ?", catalog, earliest):
                if (key := row["subject_key"]) in new and new[key].looked_at < row["looked_at"]:
                    del new[key]
            for keys in batches(list(new)):
                ops.delete(LOOK, f"catalog = ? AND subject_key IN {marks(keys)}", catalog, *keys)
            rows = (LOOK.row(look, content=msgspec.json.encode(look).decode()) for look in new.values())
            ops.insert(LOOK, rows)


def renew_looks(ops: Ops, earlier: str, run: HarvestRun) -> set[str]:
    """Give the `earlier` run's looks to a run that found the same. Returns their record keys."""
    moment, own = run.finished_at or now(), "harvest_run_id = ? AND looked_at <= ?"
    keys = ops.execute(f"SELECT subject_key FROM {LOOK.name} WHERE {own}", earlier, moment)
    renewing = f"UPDATE {LOOK.name} SET harvest_run_id = ?, looked_at = ? WHERE {own}"
    ops.execute(renewing, run.harvest_run_id, moment, earlier, moment)
    return {key for (key,) in keys}


def note_looks(project: Project, found: Iterable[tuple[str, Contract, "Discovery"]]) -> None:
    """Store the looks from which contracts were written, each given with its catalog's name.

    Writing a contract needs no history, so this does nothing if the history is missing or out of reach.
    """
    with suppress(HopcatError), open_ops(project) as ops:
        if ops.in_use():
            looks = (of_discovery(catalog, contract, discovery) for catalog, contract, discovery in found)
            store_looks(ops, looks)


def stored_looks(ops: Ops) -> dict[tuple[str, str], Look]:
    """The stored looks, by catalog and record key.

    A renewed look has its time and run id only in the table's columns, so those override its JSON.
    """
    decode = msgspec.json.Decoder(Look).decode
    return {
        (row["catalog"], row["subject_key"]): msgspec.structs.replace(
            decode(row["content"]), looked_at=row["looked_at"], harvest_run_id=row["harvest_run_id"]
        )
        for row in ops.select(LOOK)
    }
