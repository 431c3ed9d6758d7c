"""What hopcat remembers of each table, kept in the warehouse so that it commits with the table's rows."""

import os
from collections.abc import Callable
from datetime import datetime

import msgspec

from hopcat_core.base.layout import Layout
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import Inbox

STATE_TABLE = "hopcat_state"
_FORMAT = "format"
"""The row that holds the format's version. A table's name is always quoted, so none is spelled like it."""


class Facts(msgspec.Struct, omit_defaults=True):
    """What holds only while nobody else writes the table. All of it can be worked out again."""

    definition: str = ""
    rows: int = 0
    latest: datetime | None = None
    """The load date of its latest change."""
    inputs: dict[str, str] = {}
    """The delivery of each source, and the version of each table, that it last took in."""
    version: str = ""
    """Changes with its rows."""
    epoch: str = ""
    """Stays while it only gets rows with later load dates."""
    epochs: dict[str, str] = {}
    """Those of the tables that it was last built from; see `kinds/growth.py`."""
    complete: bool = False
    """A satellite whose source still has all its keys."""
    has_one_source: bool = False
    """A status table whose rows all have the record source that its contract gives every row."""
    described: dict[str, Layout] = {}
    """The columns of its queries; see `plan/descriptions.py`."""


class Profile(msgspec.Struct, omit_defaults=True):
    """How many rows a delivery had, and how many had a value in each field."""

    rows: int
    filled: dict[str, int]
    file: str = ""
    """Where only the latest file counts: its name."""


class State(msgspec.Struct, omit_defaults=True):
    recipe: dict[str, str] = {}
    """How the table's hash keys were made."""
    meaning: dict[str, str] = {}
    """The settings that its rows depend on; see `plan/meaning.py`."""
    spellings: dict[str, str] = {}
    """The sort of value that each key field held; see `plan/spelling.py`."""
    became_text: dict[str, str] = {}
    """From a table's plan to its load: the sort of each key field that is text only now."""
    columns: list[str] = []
    """Those that its last load filled."""
    owner: tuple[str, str] | None = None
    """The group and model file that last loaded it."""
    origins: dict[str, tuple[str, str]] = {}
    """For each column that an SCD2 table has had: the satellite, and its column there."""
    build: str = ""
    """Changes when a dimension is loaded from scratch, and so counts its keys anew."""
    taken: dict[str, int] = {}
    """For each inbox, the number of the last delivery that it took in."""
    deliveries: dict[str, str] = {}
    """Name and digest of the parts that it has taken in; see `deliveries/parts.py`."""
    moments: dict[str, datetime] = {}
    """The moment of each of those parts."""
    caught_up_to: datetime | None = None
    """The moment of its last turn, if that was before its wave's own. If the wave was killed, the tables that
    are made from it may still lack their turns at that moment."""
    asked: str = ""
    """A signature of the query and columns of a table that asks for only new rows."""
    takes_new: bool = False
    """From such a table's plan to its load: whether it has all that the older rows would give it."""
    inbox: Inbox | None = None
    """Only in the row that stands for a source."""
    had_source_key: bool = False
    """A satellite whose grain was its source's primary key."""
    replaced: bool = False
    """A fact whose rows all came from hopcat's last `replace`."""
    changed_at: datetime | None = None
    """The load date of a fact's latest change."""
    marks: dict[str, tuple[datetime | None, int]] = {}
    """Latest load date and row count of each table that it was last built from."""
    rewinds: int = 0
    """How often it has gone back, to put a late delivery in its place."""
    rewinds_seen: dict[str, int] = {}
    """The `rewinds` of each table whose new rows it takes."""
    memory: str = ""
    """The SQL name of its side table; see `kinds/memory.py`."""
    since: dict[str, datetime] = {}
    """For a column that a satellite or fact gained: the load date before which rows have no value there."""
    until: dict[str, datetime] = {}
    """For a column that left an SCD2: the last load date that it takes values from."""
    starts_in_1900: bool | None = None
    """Whether an SCD2's first versions start in 1900. None until a load has said."""
    highest: int = 0
    """A dimension's highest surrogate key ever, where that version has since gone."""
    profiles: dict[str, Profile] = {}
    """The delivery of each contract that it last took in; see `deliveries/content/`."""
    overwritten: list[str] | None = None
    """A dimension's type 1 attributes."""
    defined: str = ""
    """Changes with the definition of a view, or of a table that mirrors its query or its satellites."""
    prefixes: dict[str, str] = {}
    """The key prefix that each source's keys were stored with; see `plan/prefixes.py`."""
    derived_keys: dict[str, str] = {}
    """The SQL of each derived field that its keys were made from; see `plan/derived_keys.py`."""
    systems: dict[str, tuple[str, str]] = {}
    """The system of each contract that fed a hub whose model says nothing of other systems."""
    fitted: dict[str, dict[str, str]] = {}
    """By group, the grants, indexes and comments that hopcat gave it; see `plan/fittings.py`."""
    facts: Facts | None = None

    def count_anew(self) -> None:
        """An empty dimension hands out keys that may have meant other members before."""
        self.build, self.highest = os.urandom(3).hex(), 0


class States:
    """Read once, under the warehouse's lock."""

    def __init__(self, engine: Engine) -> None:
        ledger = engine.ledger
        self._table = ledger.table("", STATE_TABLE)
        self._exists = ledger.stored("", STATE_TABLE) is not None
        rows = ledger.rows(f"SELECT table_name, state, token FROM {self._table}") if self._exists else []
        self._found = {name: (state, token) for name, state, token in rows}
        self._rows = dict(self._found)
        """As this wave has written them."""

    @property
    def format(self) -> int:
        """The version of hopcat's own tables in this warehouse; 0 if there are none."""
        return int(self._rows[_FORMAT][0]) if _FORMAT in self._rows else int(self._exists)

    def set_format(self, engine: Engine, version: int) -> None:
        self._exists = True
        self._write(engine, _FORMAT, str(version), None)
        self._rows[_FORMAT] = str(version), None

    def lasting(self, table: str) -> str:
        """A table's state as this wave found it, less what can be worked out again."""
        return lasting(_decoded(self._found.get(table, ("{}", None))[0]))

    def memories(self) -> set[str]:
        """The side tables that are in use, or were when this wave began."""
        return {_decoded(text).memory for text, _ in (*self._found.values(), *self._rows.values())}

    def names(self) -> list[str]:
        """The SQL names of all tables that have a state."""
        return [name for name in self._rows if name != _FORMAT]

    def forget(self, engine: Engine, table: str) -> None:
        engine.ledger.quietly(f"DELETE FROM {self._table} WHERE {_row_of(engine, table)}")
        self._rows.pop(table, None)

    def vouch(self, engine: Engine, table: str) -> None:
        """Note that the `facts` of a source's copy hold from now on, until something else writes it."""
        self.put(engine, table, State(facts=Facts()))

    def peek(self, table: str) -> State:
        """A table's state as it was stored. Its `facts` may no longer hold."""
        return _decoded(self._rows.get(table, ("{}", None))[0])

    def restore(self, engine: Engine, table: str, text: str) -> None:
        """Give a table a state that `lasting` gave. It keeps its grants, indexes and comments."""
        state = msgspec.structs.replace(_decoded(text), fitted=self.peek(table).fitted)
        self._write(engine, table, lasting(state), None)

    def distrust(self, engine: Engine, table: str) -> None:
        """Note that a table's `facts` no longer hold."""
        engine.ledger.quietly(f"UPDATE {self._table} SET token = NULL WHERE {_row_of(engine, table)}")

    def get(self, engine: Engine, table: str) -> State:
        """`facts` is None unless the table is provably as hopcat left it."""
        text, token = self._rows.get(table, ("{}", None))
        state = _decoded(text)
        if state.facts and (token is None or token != engine.token(table)):
            state.facts = None
        return state

    def hold(self, engine: Engine, table: str) -> bool:
        """Whether the table is still as `get` found it. Other writers now wait for this transaction."""
        unchanged = _unchanged(engine, table)
        return bool(engine.ledger.quietly(f"UPDATE {self._table} SET token = token WHERE {unchanged}"))

    def put(self, engine: Engine, table: str, state: State) -> None:
        """Call it last in the transaction that wrote the table."""
        if state.facts:
            engine.watch(table)
        text, token = row = (
            msgspec.json.encode(state).decode(),
            engine.token(table) if state.facts else None,
        )
        if row == self._rows.get(table, ("{}", None)) and not state.facts:
            return
        self._write(engine, table, text, token)
        self._rows[table] = row

    def _write(self, engine: Engine, table: str, text: str, token: str | None) -> None:
        changes = f"state = {engine.ledger.literal(text)}, token = {engine.ledger.literal(token)}"
        if not engine.ledger.quietly(f"UPDATE {self._table} SET {changes} WHERE {_row_of(engine, table)}"):
            values = ", ".join(map(engine.ledger.literal, (table, text, token)))
            engine.ledger.quietly(f"INSERT INTO {self._table} VALUES ({values})")

    def grow(self, engine: Engine, hub: str, insert: Callable[[], int], load_date: datetime) -> None:
        """Add rows to a hub or calendar from another table's load. Its `facts` go on holding."""
        found = engine.ledger.first(f"SELECT state FROM {self._table} WHERE {_unchanged(engine, hub)}")
        state = _decoded(found[0]) if found and self.hold(engine, hub) else State()
        added = insert()
        if state.facts:
            state.facts.rows += added
            state.facts.version = os.urandom(8).hex()
            if state.facts.latest and state.facts.latest >= load_date:
                state.facts.epoch = state.facts.version
            state.facts.latest = max(load_date, state.facts.latest or load_date)
            self.put(engine, hub, state)


def copied(state: State) -> State:
    return msgspec.json.decode(msgspec.json.encode(state), type=State)


def lasting(state: State) -> str:
    return msgspec.json.encode(msgspec.structs.replace(state, facts=None)).decode()


def _row_of(engine: Engine, table: str) -> str:
    return f"table_name = {engine.ledger.literal(table)}"


def _unchanged(engine: Engine, table: str) -> str:
    return f"{_row_of(engine, table)} AND token = {engine.ledger.literal(engine.token(table))}"


def _decoded(text: str) -> State:
    try:
        return msgspec.json.decode(text, type=State)
    except msgspec.DecodeError:
        return State()
