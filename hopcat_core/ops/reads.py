"""What the loads of a group last read of each source, and when each last had news."""

from collections.abc import Set
from datetime import datetime

from hopcat_core.ops.loads import LOAD, SOURCE_READ, UNDONE, Load, SourceRead, loads_where, sources_read
from hopcat_core.ops.store import Ops

_RECENT_LOADS = 20
_NOT_UNDONE = f"status <> '{UNDONE}'"


def latest_reads(ops: Ops, group: str, names: Set[str]) -> dict[str, tuple[Load, SourceRead]]:
    """Each source's read in the last load that looked at it and was not undone, by contract name."""
    return _latest(ops, group, names, news=False)


def silent_since(ops: Ops, group: str, names: Set[str]) -> dict[str, datetime]:
    """When a load last found news in each source, by contract name; if none did, when one first looked."""
    found = {name: load.started_at for name, (load, _) in _latest(ops, group, names, news=True).items()}
    for name in names - found.keys() if ops.exists(SOURCE_READ) else ():
        where = f'"group" = ? AND {_has_read("name = ?")}'
        for row in ops.select(LOAD, where, group, name, order="started_at", limit=1):
            found[name] = row["started_at"]
    return found


def _latest(ops: Ops, group: str, names: Set[str], *, news: bool) -> dict[str, tuple[Load, SourceRead]]:
    """Each source's latest read, or with `news` its latest that found news.

    The recent loads nearly always cover every source. Only the rest are searched for in the whole history.
    """
    found: dict[str, tuple[Load, SourceRead]] = {}
    if not (names and ops.exists(SOURCE_READ)):
        return found

    def take(load: Load) -> None:
        for read in sources_read(ops, load.load_id):
            if read.name in names and (read.has_news or not news):
                found.setdefault(read.name, (load, read))

    own = '"group" = ?' if news else f'"group" = ? AND {_NOT_UNDONE}'
    recent = loads_where(ops, own, group, limit=_RECENT_LOADS)
    for load in recent:
        if len(found) < len(names):
            take(load)
    counts = _has_read("name = ? AND has_news" if news else "name = ?")
    for name in sorted(names - found.keys()) if len(recent) == _RECENT_LOADS else ():
        for load in loads_where(ops, f"{own} AND {counts}", group, name, limit=1):
            found[name] = load, next(read for read in sources_read(ops, load.load_id) if read.name == name)
    return found


def _has_read(condition: str) -> str:
    """A condition on a load: that it has such a read."""
    return (
        f"EXISTS (SELECT 1 FROM {SOURCE_READ.name} r WHERE r.load_id = {LOAD.name}.load_id AND {condition})"
    )
