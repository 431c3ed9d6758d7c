"""Opens each warehouse of a group to read, and counts the rows that break each table's rules."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache

from hopcat_core.base import personal, types
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.pit import Pit
from hopcat_core.models.kinds.scd2 import Scd2
from hopcat_core.models.vault import VaultTable
from hopcat_core.sources import Session, discover
from hopcat_core.verify import business, dimensional, queries, sources, vault
from hopcat_core.verify.findings import Finding, Note, Verification
from hopcat_core.verify.subject import Behind, Rule, Subject, shown
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.receiving import Receiver, Wishes
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine, engine_for
from hopcat_core.warehouse.journal.state import States
from hopcat_core.warehouse.options import Clock, UpdateOptions, update_command
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.sql.values import Value

_LONGEST_EXAMPLE = 300


def verify(models: ModelSet, *, sources: bool = False, tables: Sequence[Table] | None = None) -> Verification:
    """Audit the group's stored tables, or some of them. Nothing is changed.

    With `sources`, also compare them with the live sources and with their queries. A table that is not
    loaded yet is then a finding, and otherwise a note.
    """
    by_place: dict[tuple[str, str], list[Table]] = {}
    for table in models.tables if tables is None else tables:
        if table.managed:
            by_place.setdefault(models.project.connection(table.target.connection).place, []).append(table)
    checked, findings, notes = [], [], []
    for own in by_place.values():
        engine = engine_for(models.project.connection(own[0].target.connection))
        with ExitStack() as stack:
            stack.enter_context(engine.open(write=sources and not engine.can.stages_unwritten))
            audit = _Audit(engine, models, stack.enter_context(Session(models.project)), own, sources)
            for table in own:
                audit.run(table)
        checked += audit.checked
        findings += audit.findings
        notes += audit.notes
    return Verification(models.name, checked, findings, notes, passed=not findings)


class _Audit:
    """The audit of the tables in one warehouse."""

    def __init__(
        self, engine: Engine, models: ModelSet, session: Session, tables: Sequence[Table], live: bool
    ) -> None:
        self.engine, self.models, self.live = engine, models, live
        self.checked: list[str] = []
        self.findings: list[Finding] = []
        self.notes: list[Note] = []
        self.stage = Stage(engine, models, session, States(engine))
        self.inputs = Inputs(self.stage)
        self.subject = cache(self._subject)
        if live:
            stored = [table for table in tables if engine.stored(table.target.schema, table.physical)]
            records = (
                models.contracts[source] for table in stored if table.queries for source in table.sources
            )
            read = {record.key: record for record in records}
            found = discover(models.project, list(read.values()))  # SQL gets the fields that are still there
            self.stage.live = {key: look.layout for key, look in found.items() if look.layout}
            self._look_at_sources(stored)

    def _look_at_sources(self, tables: Sequence[Table]) -> None:
        """Each is read whole, and nothing is kept."""
        stage = self.stage
        stage.loading = {table.id for table in tables}
        wanted = list(dict.fromkeys(source for table in tables for source in stage.sources_of(table)))
        Receiver(stage, UpdateOptions(), Clock.start(None), None, Wishes()).receive(wanted, stage.live)
        for table in tables:
            stage.serve_as_it_is(table)

    def _subject(self, table: Table) -> Subject:
        if not self.inputs.is_here(table.target.connection):
            raise _Elsewhere(f"{table.name} is in another database")
        if (layout := self.inputs.stored(table)) is None:
            raise Behind(f"{table.name} is not in the warehouse yet")
        name = name_of(self.engine, table)
        state = self.stage.states.get(self.engine, name)
        return Subject(
            self.engine, self.models, table, name, layout, self.subject, state.columns, state.since
        )

    def run(self, table: Table) -> None:
        try:
            subject = self.subject(table)
            self.checked.append(table.id)
            for rule in self._rules(subject, table):
                self._apply(table, rule)
            self.notes += (Note(table.id, text) for text in subject.notes)
        except (Behind, _Elsewhere) as cause:
            if self.live and isinstance(cause, Behind):
                self.findings.append(
                    Finding(table.id, "not loaded", 1, "", str(cause), f"Run {update_command(self.models)}.")
                )
            else:
                self.notes.append(Note(table.id, f"It is not checked in full: {cause}."))
        except ProjectError:
            raise
        except HopcatError as error:
            self.findings.append(
                Finding(table.id, "unreadable", 1, "", "Checks that could not run", str(error))
            )

    def _rules(self, subject: Subject, table: Table) -> Iterator[Rule]:
        match table:
            case VaultTable():
                yield from vault.rules(subject, table)
            case Scd2():
                yield from business.scd2_rules(subject, table, current=self.live)
            case Pit():
                yield from business.pit_rules(subject, table)
            case Dimension():
                yield from dimensional.dimension_rules(subject, table)
            case Junk():
                yield from dimensional.junk_rules(subject, table)
            case Fact():
                yield from dimensional.fact_rules(subject, table)
        if not self.live:
            return
        if isinstance(table, VaultTable):
            yield from sources.rules(subject, table, lambda source: self._feed(table, source))
        else:
            yield from queries.rules(subject, table, self.inputs)

    def _feed(self, table: Table, source: str) -> Feed:
        feed = self.stage.feed(table, source)
        assert feed is not None
        return feed

    def _discreet(self, example: Mapping[str, Value]) -> dict[str, Value]:
        hidden = Value(self.engine.literal(personal.HIDDEN), types.TEXT)
        return {name: hidden if personal.is_personal(name) else value for name, value in example.items()}

    def _apply(self, table: Table, rule: Rule) -> None:
        ((count, example),) = self.engine.rows(
            f"SELECT count(*), min({shown(self.engine, self._discreet(rule.example))}) FROM {rule.rows}"
        )
        if count and rule.allowed:
            self.notes.append(Note(table.id, f"{rule.problem}: {count:,}. {rule.advice}"))
        elif count:
            example = example if len(example) <= _LONGEST_EXAMPLE else f"{example[:_LONGEST_EXAMPLE]}…"
            self.findings.append(Finding(table.id, rule.check, count, example, rule.problem, rule.advice))


class _Elsewhere(Exception):
    """No query can join a table with one in another database."""
