"""Random writes to a PostgreSQL or MariaDB database, in transactions that stay open across looks."""

import random
from contextlib import ExitStack, closing

SESSIONS = 3
"""Each writes only the keys that leave its own remainder, so that none waits for another."""
FIRST_ROWS, KEYS = 240, 390
NAMES = ("'ann'", "'Ann'", "'ann '", "'änn'", "''", "'n'", "'1,a'", "NULL")
"""A collation takes the first four for one. The others look like what stands between or for values."""
AMOUNTS = ("0.1", "0.10000000000000002", "1e-300", "NULL")
SETUP = {
    "postgresql": (
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
        "CREATE TYPE mood AS ENUM ('glad', 'calm')",
    ),
    "mysql": (),
}
TEXT = {"postgresql": "varchar(20) COLLATE loose", "mysql": "varchar(20) COLLATE utf8mb4_general_ci"}


class Writer(ExitStack):
    def __init__(self, db, seed):
        super().__init__()
        self.db, self.random, self.dialect = db, random.Random(seed), db.connection.dialect
        self.log, self._events = [], 0
        text, on_postgres = TEXT[self.dialect], self.dialect == "postgresql"
        mood = "mood" if on_postgres else "enum('glad', 'calm')"
        rest = f"name {text}, note {text}, amount double precision, mood {mood}, filled int"
        self.tables = ["plain", "texts", "pairs", *(["parted"] if on_postgres else [])]
        db.sql(
            *SETUP[self.dialect],
            f"CREATE TABLE plain (id int PRIMARY KEY, {rest})",
            f"CREATE TABLE texts (id {text} PRIMARY KEY, {rest})",
            f"CREATE TABLE pairs (id int, {rest}, line int DEFAULT 1, PRIMARY KEY (id, line))",
        )
        if on_postgres:
            db.sql(
                f"CREATE TABLE parted (id int PRIMARY KEY, {rest}) PARTITION BY RANGE (id)",
                "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (60)",
                "CREATE TABLE high PARTITION OF parted FOR VALUES FROM (60) TO (MAXVALUE)",
            )
        db.sql(*(self._insert(table, range(-60, FIRST_ROWS - 60)) for table in self.tables))
        db.sql("INSERT INTO pairs (id, line) SELECT id, 2 FROM pairs")
        # Spares are filled now, so that their rows are old when they are swapped in.
        for table in self._spared:
            like = f"(LIKE {table} INCLUDING ALL)" if on_postgres else f"LIKE {table}"
            db.sql(f"CREATE TABLE spare_{table} {like}", self._insert(f"spare_{table}", range(-60, 60)))
        self._sessions = [
            self.enter_context(closing(db.connection.connect(write=True))) for _ in range(SESSIONS)
        ]
        self._savepoints = [None] * SESSIONS
        """For each session: None outside a transaction, else how many savepoints it has."""
        for number in range(SESSIONS) if not on_postgres else ():
            self._run(number, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def _run(self, number, *statements):
        for statement in statements:
            self.log.append(f"{number}: {statement}")
            self._sessions[number].cursor().execute(statement)

    def _id(self, table, key):
        return f"'{self.random.choice('kK')}{key}'" if table == "texts" else str(key)

    def _insert(self, table, keys):
        choice = self.random.choice
        rows = ", ".join(
            f"({self._id(table, key)}, {choice(NAMES)}, {choice(NAMES)}, {choice(AMOUNTS)}, 'calm')"
            for key in keys
        )
        into = f"INTO {table} (id, name, note, amount, mood) VALUES {rows}"
        return (
            f"INSERT {into} ON CONFLICT DO NOTHING"
            if self.dialect == "postgresql"
            else f"INSERT IGNORE {into}"
        )

    def write(self, count):
        """So many changes to rows. Some are committed, some are rolled back, and some stay open."""
        for _ in range(count):
            number = self.random.randrange(SESSIONS)
            self._steer(number)
            self._run(number, *self._change(number))

    def _steer(self, number):
        savepoints, chance = self._savepoints[number], self.random.random()
        if savepoints is None:
            if chance < 0.5:
                self._run(number, "BEGIN")
                self._savepoints[number] = 0
        elif chance < 0.25:
            self._run(number, "COMMIT" if chance < 0.2 else "ROLLBACK")
            self._savepoints[number] = None
        elif chance < 0.55:
            self._run(number, f"SAVEPOINT s{savepoints}")
            self._savepoints[number] += 1
        elif chance < 0.7 and savepoints:
            self._run(number, f"{'ROLLBACK TO' if chance < 0.62 else 'RELEASE'} SAVEPOINT s{savepoints - 1}")
            self._savepoints[number] -= 1

    def _change(self, number):
        choice, table = self.random.choice, self.random.choice(self.tables)
        key, other = self.random.sample(range(number - 90, KEYS - 90, SESSIONS), 2)
        where = f"WHERE id = {self._id(table, key)}"
        return choice(
            [
                [self._insert(table, [key])],
                [f"DELETE FROM {table} {where}"],
                [f"DELETE FROM {table} {where}", self._insert(table, [other])],
                [f"UPDATE {table} SET {choice(['name', 'note'])} = {choice(NAMES)} {where}"],
                [f"UPDATE {table} SET amount = {choice(AMOUNTS)} {where}"],
                [f"UPDATE {table} SET id = {self._id(table, key)} {where}"],  # in another case, or as it was
                [
                    f"DELETE FROM {table} WHERE id = {self._id(table, other)}",
                    f"UPDATE {table} SET id = {self._id(table, other)} {where}",
                ],
            ]
        )

    def commit(self):
        for number in range(SESSIONS):
            if self._savepoints[number] is not None:
                self._run(number, "COMMIT")
        self._savepoints = [None] * SESSIONS

    def upheavals(self):
        """Changes that are not to single rows, by name. Each can be made any number of times."""
        step, table = self._events, self.random.choice(self.tables)
        swap = [("plain", "swapped"), ("spare_plain", "plain"), ("swapped", "spare_plain")]
        found = {
            "swap": [f"ALTER TABLE {old} RENAME TO {new}" for old, new in swap],
            "refill": [f"TRUNCATE {table}", self._insert(table, range(FIRST_ROWS))],
            "default": [
                f"ALTER TABLE {name} {change}"
                for name in (*self.tables, *(f"spare_{name}" for name in self._spared))
                for change in ("DROP COLUMN filled", f"ADD COLUMN filled int DEFAULT {step}")
            ],
        }
        if self.dialect == "mysql":
            return found | {"rebuild": [f"ALTER TABLE {table} FORCE"]}
        labels = [("calm", "between"), ("glad", "calm"), ("between", "glad")]
        return found | {
            "freeze": ["VACUUM FREEZE " + ", ".join(self.tables)],
            "rebuild": [f"VACUUM FULL {table}"],
            "label": [f"ALTER TYPE mood RENAME VALUE '{old}' TO '{new}'" for old, new in labels],
            "partition": [
                "ALTER TABLE parted DETACH PARTITION low",
                *(
                    f"ALTER TABLE {a.replace('plain', 'low')} RENAME TO {b.replace('plain', 'low')}"
                    for a, b in swap
                ),
                "ALTER TABLE parted ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (60)",
            ],
        }

    @property
    def _spared(self):
        return ("plain", "low") if self.dialect == "postgresql" else ("plain",)

    def upheave(self, name):
        self._events += 1
        self.commit()
        self._run(0, *self.upheavals()[name])
