"""How a wave takes in deliveries: turn by turn through the moments of those that wait, and then at its own.

    day 1: A loads.   day 2: B is held.   day 3: C is held.   day 4: the repair, and the source still holds C.

The wave of day 4 loads B under day 2 and C under day 3, and finds nothing new for its own moment.
"""

from contextlib import contextmanager, suppress

from histories.plain.facts import Fact
from histories.plain.satellites import MICROSECOND, Dated, Status
from histories.plain.table import Refused
from histories.plain.vault import Keyed, Link


class Turns:
    def __init__(self, wave, load, free):
        self.wave, self.load, self.free = wave, load, free
        self.stopped = {table.name: ("FAILED", table.refusal()) for table in free if table.refusal()}
        """The status and reason of each table that goes no further in this wave."""
        self.doubted = set()
        self.passed = {table.name: [] for table in free}
        """The deliveries that each table has passed over."""
        self.due = {table.name: self._schedule(table) for table in free}
        """For each table, the deliveries that it is to take in, by turn."""
        self.own = {}
        """Each table's last turn, which is at the wave's own moment."""
        for table in free:
            self._place_last_turn(table)
        self.turn = None
        self.postponed = {table.name: [] for table in free}
        """The turns that wait until the tables that each is made from exist."""
        self.loaded = set()
        """The tables that have loaded in this turn."""
        self.begun = set()
        """The tables that have loaded in any turn, though a later one may have stopped them."""

    def run(self):
        for turn in sorted(set(self.own.values()).union(*self.due.values())):
            self.turn, self.loaded = turn, set()
            self._gate()
            for table in self._going():
                self._take_turns(table)

    def _going(self):
        return [t for t in self.free if t.name not in self.stopped and self.turn <= self.own[t.name]]

    def _is_own(self, table):
        return self.turn == self.own[table.name]

    # When a table takes in which delivery

    def _schedule(self, table):
        """A turn is a moment, and a count that keeps apart one source's deliveries of that moment."""
        turns = {}
        for source in table.fields():
            waiting = [one for one in (*self._again(table), *table.waiting) if one.source.name == source]
            dated = list(zip(self._moments(table, waiting), waiting, strict=True))
            if self.wave.sources[source].snapshot:  # of two at one moment, the later is the mended one
                dated = list(dict(dated).items())
            for place, (moment, delivery) in enumerate(dated):
                if delivery is waiting[-1] or table.keeps_history or self._is_needed(table):
                    count = sum(other == moment for other, _ in dated[:place])
                    turns.setdefault((moment, count), []).append(delivery)
        return turns

    def _again(self, table):
        """A table without rows starts over, with the files that it has taken in."""
        starts_over = isinstance(table, Keyed | Dated | Fact) and not (table.rows or table.mirrors)
        return [one for one in table.files_taken() if one not in table.waiting] if starts_over else []

    def _place_last_turn(self, table):
        """It follows the last turns of the table's inputs."""
        due = self.due[table.name]
        last = max([(self.load.moment, 0), *due])
        own = self.own[table.name] = max([last, *(self.own.get(name, last) for name in table.inputs())])
        if last in due and last[0] == own[0]:
            due[own] = due.pop(last)

    def _moments(self, table, waiting):
        """A delivery whose own moment the table cannot use takes that of the next, or the wave's."""
        moments = [self.load.moment]
        for delivery in reversed(waiting):
            is_free = isinstance(table, Keyed) or not table.rows or table.changed_at < delivery.moment
            is_own = not delivery.is_backdated and delivery in table.waiting
            is_usable = is_free and is_own and delivery.moment < moments[0]
            moments.insert(
                0, delivery.moment if is_usable or delivery.source.files == "dated" else moments[0]
            )
        for place in range(1, len(waiting)):
            is_apart = waiting[place].source.snapshot or waiting[place - 1] in table.waiting
            if waiting[place].file and is_apart:  # files without a date are a microsecond apart
                moments[place] = max(moments[place], moments[place - 1] + MICROSECOND)
        return moments[:-1]

    def _is_needed(self, table):
        """A table that only mirrors its inputs loads at earlier moments only for those made from it."""
        below = self.wave.downstream([table])
        return any(other.keeps_history for other in self.free if other.name in below)

    def _news(self, table):
        return self.due.get(table.name, {}).get(self.turn, [])

    def _sees(self, table):
        """The delivery of each source that a table stands on in this turn."""
        received = {source: self.wave.received[source] for source in table.fields()}
        usable = {s: [one for one in own if one not in self.wave.discarded] for s, own in received.items()}
        start = {source: own[-1] for source, own in usable.items() if own and self._is_own(table)}
        return start | table.stands_on | {delivery.source.name: delivery for delivery in self._news(table)}

    def _show(self, table, deliveries):
        """Give the table its rows. Only a satellite's new files are for it."""
        wave, fields = self.wave, table.fields()
        wave.moment = self.load.moment if self._is_own(table) and not self._news(table) else self.turn[0]
        wave.follows = any(turn < self.turn for turn in self.due.get(table.name, ()))
        if wave.follows and isinstance(table, Dated):
            wave.moment = table.moment_that_follows()
        wave.is_news = bool(self._news(table))
        wave.unknown = {f for s, one in deliveries.items() for f in wave.sources.lacking(one, fields[s])}
        blank = dict.fromkeys(wave.unknown)
        wave.delivered = {source: [] for source in fields}
        wave.delivered |= {source: [row | blank for row in one.rows] for source, one in deliveries.items()}
        if isinstance(table, Link) and self._is_own(table) and not self._news(table):
            wave.delivered[table.source] = table.rows_to_retry() or wave.delivered[table.source]
        wave.rejected = [row for one in deliveries.values() for row in one.rejected]
        wave.confirmed = [source for source, one in deliveries.items() if self._is_confirmed(table, one)]
        if isinstance(table, Dated) and wave.sources[table.source].files == "dated" and self._news(table):
            table.forget(wave.moment)  # if it has later rows, this file has come late

    def _can_pass_over(self, table):
        """It can if a later delivery makes up for each of this turn's."""
        later = [one for turn, due in self.due[table.name].items() if turn > self.turn for one in due]

        def is_made_up_for(faulty):
            key, taken = self._key(faulty.source), table.stands_on.get(faulty.source.name)
            own = [one for one in later if one.source == faulty.source]
            return any(one.makes_up_for(faulty, key, taken, one is own[-1]) for one in own)

        return not self._is_own(table) and all(map(is_made_up_for, self._news(table)))

    def _key(self, source):
        """The contract's key, or else the narrowest grain of the source's satellites."""
        satellites = (one for one in self.wave.satellites_of(source.name) if "order_by" not in one.settings)
        return source.contract_key or min((one.key_fields() for one in satellites), key=len, default=())

    # The content gate

    def _is_confirmed(self, table, delivery):
        source = delivery.source
        if source.name not in self.load.confirm:
            return False
        latest = max(reversed(self.wave.received[source.name]), key=lambda one: (one.file, one.moment))
        is_last = delivery not in table.waiting[:-1] or delivery is latest
        return is_last or not source.snapshot or delivery.agrees_with(latest)

    def _gate(self):
        """A doubted delivery is passed over by all its readers if they can, and otherwise holds them."""
        going = self._going()
        readers = {}
        for table in going:
            for delivery in self._news(table) or self._start_of(table):
                readers.setdefault(delivery, []).append(table)
        for delivery, tables in readers.items():
            if not any(self._doubts(table, delivery) for table in tables):
                continue
            if all(map(self._can_pass_over, tables)):
                for table in tables:
                    self.passed[table.name].append(delivery)
                continue
            self.doubted.add(delivery.source.name)
            for name in self.wave.downstream(going if self.wave.hold == "wave" else tables):
                self.stopped.setdefault(name, ("HELD", f"{delivery.source.name} loses too much"))

    def _start_of(self, table):
        """The latest looks, for a table that has had none of them."""
        return [one for source, one in self._sees(table).items() if source not in table.stands_on]

    def _doubts(self, table, delivery):
        """A satellite that is picked without its status table must not take in a cut snapshot either."""
        status = self.wave.tables.get(f"sts_{table.name[4:]}") if table.name.startswith("sat_") else None
        judges = [table, *([status] if isinstance(status, Status) and status not in self.free else [])]
        with self._trial(), suppress(Refused):
            self._show(table, self._sees(table))
            if delivery.source.name in self.wave.confirmed or (self.wave.unknown and not table.takes_unknown):
                return False
            return any(judge.rows and delivery.source.name in judge.doubts() for judge in judges)
        return False

    # One table's turn

    def _take_turns(self, table):
        """This one, after those that it could not take yet."""
        now, turns = self.turn, self.postponed[table.name]
        turns.append(now)
        if all(
            self.wave.tables[name].made or name in self.stopped for name in table.inputs()
        ) or self._is_own(table):
            while turns and table.name not in self.stopped:
                self.turn = turns.pop(0)
                self._take_turn(table)
        self.turn = now

    def _take_turn(self, table):
        news, inputs, passed = self._news(table), table.inputs(), self.passed[table.name]
        is_earlier = self.turn[0] < self.load.moment
        is_moved = is_earlier and self.loaded.intersection(inputs) and not isinstance(table, Keyed | Dated)
        has_begun = table.fields().keys() <= table.stands_on.keys()
        if failed := [name for name in inputs if name in self.stopped]:
            self.stopped[table.name] = "SKIPPED", f"it is made from {failed}"
        elif self._is_own(table) or news or (is_moved and has_begun and self._is_needed(table)):
            faulty = [one for name in (table.name, *inputs) for one in self.passed.get(name, [])]
            try:
                if any(one in faulty for one in news) and self._can_pass_over(table):
                    raise Refused("its delivery is at fault")
                self._load(table, self._sees(table))
            except Refused as refusal:
                if self._can_pass_over(table):
                    passed += news
                else:
                    self.stopped[table.name] = "FAILED", str(refusal)

    def _load(self, table, sees):
        wave, before = self.wave, table.rows
        is_unchanged = table.basis == self._basis(table, sees) and not table.follows_the_date
        has_had_its_files = (
            isinstance(table, Dated) and wave.sources[table.source].file_by_file and table.made
        )
        if is_unchanged or (has_had_its_files and not self._news(table)):
            return
        with self._trial() as keep, self._inputs_as_they_were(table):
            self._show(table, sees)
            if wave.unknown and not table.takes_unknown:
                raise Refused(f"the delivery lacks {wave.unknown}")
            table.load()
            date_is_used = table.loaded_at == wave.moment and table.fields() and table.rows != before
            if date_is_used and wave.may("refuse changed data at a load date that was used before"):
                raise Refused("its load date was used before")
            keep.append(True)
        table.took_in(sees, has_changed=table.rows != before)
        table.basis = self._basis(table, sees)
        self.loaded.add(table.name)
        self.begun.add(table.name)

    def _basis(self, table, sees):
        """All that a table's load depends on. A link's satellite also looks into the link's hubs."""
        above = [self.wave.tables[name] for name in table.inputs()]
        above += [self.wave.tables[name] for one in above if isinstance(one, Keyed) for name in one.inputs()]
        return table.settings, table.rows, sees, [(t.settings, t.rows) for t in above], self._is_own(table)

    @contextmanager
    def _inputs_as_they_were(self, table):
        """A table that is made from the vault does not see rows of later moments. Links and satellites find
        every key that their hubs have by now."""
        inputs = [] if isinstance(table, Keyed | Dated) or self._is_own(table) else table.inputs()
        vault = {t: t.rows for t in map(self.wave.tables.get, inputs) if isinstance(t, Keyed | Dated)}
        self.wave.moment = self.turn[0]
        for other in vault:
            other.rows = other.rows_by_now()
        try:
            yield
        finally:
            for other, rows in vault.items():
                other.rows = rows

    @contextmanager
    def _trial(self):
        """Whatever happens inside is taken back, unless the yielded list gets an entry."""
        state, keep = self.wave.state(), []
        try:
            yield keep
        finally:
            if not keep:
                self.wave.restore(state)
