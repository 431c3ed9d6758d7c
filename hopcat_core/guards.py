"""What a wave refuses before it looks at a source or records anything."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.names import spelling
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import Ops, given_or_open, loads
from hopcat_core.warehouse.options import Clock, UpdateOptions

_CLOCK_SKEW = timedelta(minutes=1)


class DoubtfulLoadDate(HopcatError):
    """A load date that may be a slip of the hand. It would stay in the tables' history for good."""

    def __init__(self, doubt: str) -> None:
        super().__init__(
            f"{doubt} Nothing was loaded. If the date is meant, add --allow-load-date "
            "(`allow_load_date` in the launchpad and in Python)."
        )
        self.doubt = doubt


def check_connections(models: ModelSet) -> None:
    """Raise now for a connection that is unknown or lacks a variable."""

    names = {contract.connection for contract in models.sources.values()} - {""}
    for name in filter(None, names | {table.target.connection for table in models.tables}):
        models.project.connection(name)


def check_named(groups: Sequence[ModelSet], options: UpdateOptions) -> None:
    """The sources whose deliveries are to be confirmed or discarded."""
    known = [contract.name for models in groups for contract in models.sources.values()]
    for verb, names in (("confirm", options.confirm), ("discard", options.discard)):
        if odd := next((name for name in names if spelling(name, known) is None), None):
            raise ProjectError(f"Cannot {verb} an {unknown('source', odd, known)}")


def check_load_date(
    models: ModelSet, tables: Sequence[Table], options: UpdateOptions, ops: Ops | None = None
) -> None:
    """Refuse a given date in the future, or before the last load of any of these tables.

    The future starts now, on the later of this machine's clock and the warehouse's: a date of tomorrow
    would stop today's remaining loads. The last load's own date may always be given again.
    """
    if not (options.load_date and tables) or options.allow_load_date:
        return
    target = tables[0].target
    given = Clock(options.load_date).of(target)
    with given_or_open(ops, models.project) as history:
        results = loads.latest_results(history, models.name, {table.id for table in tables}, loaded=True)
    last = max((Clock(load.load_date).of(target) for load, _ in results.values()), default=None)
    present = Clock.start(None).of(target)
    if options.load_date.tzinfo is None:
        present = max(present, datetime.now())
    if given > present + _CLOCK_SKEW and given != last:
        raise DoubtfulLoadDate(
            f"The load date {options.load_date} is in the future. "
            "Until then, tables that get rows take no more."
        )
    if last and given < last:
        raise DoubtfulLoadDate(
            f"The load date {options.load_date} is before the last load's, {last}. "
            "Changes would be dated back. If that load was a mistake, undo it first."
        )
