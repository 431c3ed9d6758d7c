"""What was last read of a source, what of it waits or is set aside, and whether it is late."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from hopcat_core.base.report import Section
from hopcat_core.base.text import counted
from hopcat_core.catalog.deliveries import span_text
from hopcat_core.ops import now
from hopcat_core.ops.loads import Load, SourceRead
from hopcat_core.status.group import Judged
from hopcat_core.status.states import Check, Issue, state_of

NOT_READ = "not read"


def was_read(read: SourceRead) -> str:
    """Such as `Read 12 rows (checksums), with 3 new, changed or gone.` It never quotes the data."""
    if read.method == NOT_READ:
        return "It could not be read." if read.why else "It was not read."
    how = f"{read.method}; in full, since {read.why}" if read.why else read.method
    return f"Read {counted(read.rows_read, 'row')} ({how}), with {read.rows_changed:,} new, changed or gone."


def is_waiting(read: SourceRead) -> str:
    """A sentence on the deliveries that wait; empty if every table has taken in every delivery."""
    if not read.waiting:
        return ""
    since = f"{datetime.fromisoformat(read.waiting_since):%Y-%m-%d %H:%M}"
    if read.waiting == 1:
        return f"The delivery of {since} waits."
    return f"{read.waiting:,} deliveries wait, the oldest of {since}."


def reads_section(reads: Sequence[SourceRead], title: str = "") -> Section:
    headers = ("Source", "Method", "Rows read", "Changed", "Rejected", "Waiting", "Note")
    rows = [
        (
            read.name,
            read.method,
            read.rows_read,
            read.rows_changed,
            read.rows_rejected,
            read.waiting,
            _note(read),
        )
        for read in reads
    ]
    return Section(title, "", headers, rows)


def _note(read: SourceRead) -> str:
    why = f"In full, since {read.why}." if read.why and read.method != NOT_READ else read.why
    return " ".join(filter(None, (why, is_waiting(read), read.message)))


def reads_of(key: str, readers: Sequence[Judged]) -> dict[str, tuple[Load, SourceRead]]:
    """Each group's last read of a source, by group name, the latest first."""
    found = (
        (group.name, last)
        for group in readers
        if (last := group.history.reads.get(group.models.sources[key].name))
    )
    return dict(sorted(found, key=lambda pair: pair[1][0].started_at, reverse=True))


def read_check(key: str, readers: Sequence[Judged]) -> Check | None:
    """The check that tells how a source was last read.

    It only informs: whatever makes a delivery wait is an issue of its own.
    """
    reads = reads_of(key, readers)
    for load, read in reads.values():
        waiting = dict.fromkeys(is_waiting(own) for _, own in reads.values())
        return Check("OK", " ".join(filter(None, (was_read(read), *waiting))), load.started_at)
    return None


def delivery_issues(key: str, readers: Sequence[Judged]) -> Iterator[Issue]:
    """Rows that are set aside, and lateness. Neither fails a wave."""
    contract = readers[0].models.sources[key]

    def issue(kind: str, message: str, advice: str, groups: list[str]) -> Issue:
        group = next(group for group in readers if group.name == groups[0])
        return Issue(
            id=f"{key}|{kind}|", kind=kind, severity="WARNING", blocks=False, subject=contract.name,
            message=message, groups=groups, node=key, fixes=[group.fix("load", advice)],
        )  # fmt: skip

    rejected = {
        name: read.rows_rejected for name, (_, read) in reads_of(key, readers).items() if read.rows_rejected
    }
    if rejected:
        message = f"{contract.name} has {counted(max(rejected.values()), 'row')} set aside for a bad value."
        advice = "The warehouse's table hopcat_rejected says why. Mend them in the source. Then:"
        yield issue("REJECTED", message, advice, list(rejected))
    every, since = contract.deliveries.expect_every, _silent_since(key, readers)
    if every and since and now() - since > every:
        message = (
            f"{contract.name} is late. News is expected every {span_text(every)}, and no load has found any "
            f"since {since:%Y-%m-%d %H:%M} UTC."
        )
        advice = "See that the source is being fed, and that waves run. Then:"
        yield issue("LATE", message, advice, [group.name for group in readers])


def freshness_check(key: str, readers: Sequence[Judged], issues: list[Issue]) -> Check | None:
    """The check that a source is on time; None if it expects nothing. `issues` are its LATE ones."""
    if (every := readers[0].models.sources[key].deliveries.expect_every) is None:
        return None
    if (since := _silent_since(key, readers)) is None:
        return Check("NEVER RUN", "No load has read the source yet.")
    on_time = f"It is on time until {since + every:%Y-%m-%d %H:%M} UTC."
    return Check(state_of(issues), issues[0].message if issues else on_time, since, issues)


def _silent_since(key: str, readers: Sequence[Judged]) -> datetime | None:
    """When a source last had news. News that any group found counts for all."""
    moments = (group.history.silent_since.get(group.models.sources[key].name) for group in readers)
    return max(filter(None, moments), default=None)
