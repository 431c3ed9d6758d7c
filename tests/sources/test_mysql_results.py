"""Rows that are cut out of MySQL's packets are those that PyMySQL itself reads."""

import random
from contextlib import closing

import pymysql
import pytest
from sources.helpers import tuples

from hopcat_core.sources.database import mysql_result
from hopcat_core.sources.database.mysql_result import Result

MANY = "SELECT seq, repeat('x', 100) FROM seq_1_to_{}"


@pytest.fixture
def session(database):
    with closing(database("mysql").connection.connect()) as db:
        yield db


def fetched(db, sql):
    with db.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


@pytest.mark.parametrize("block", [1, 2**22])
def test_values_of_every_length_arrive_as_pymysql_reads_them(session, monkeypatch, block):
    monkeypatch.setattr(mysql_result, "_BLOCK_BYTES", block)
    choose = random.Random(1)
    lengths = [None, 0, 1, 250, 251, 252, 255, 256, 65_535, 65_536]

    def value(unit):
        return None if (length := choose.choice(lengths)) is None else unit * length

    rows = [
        (
            value(choose.choice([b"\xfb", b"\xfe", b"\xff", b"\0"])),
            value("é"),
            choose.choice([None, -(2**63), 7]),
        )
        for _ in range(150)
    ]
    fetched(session, "CREATE TABLE t (b longblob, s longtext CHARSET utf8mb4, i bigint)")
    session.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s)", rows)
    assert tuples(Result(session, "SELECT * FROM t").batches()) == fetched(session, "SELECT * FROM t") == rows
    assert tuples(Result(session, "SELECT ~0, NULL").batches()) == [(2**64 - 1, None)]
    assert tuples(Result(session, "SELECT * FROM t WHERE FALSE").batches()) == []


@pytest.mark.parametrize("second", [2**23 - 10, 2**23 - 9, 2**23 - 8, 2**23 + 99])
def test_a_row_may_fill_more_than_one_packet(session, second):
    """The first value and two lengths take 2**23 + 8 bytes, and a packet holds 2**24 - 1."""
    sql = f"SELECT repeat(seq, {2**23}), repeat('b', {second}) FROM seq_1_to_2"
    assert tuples(Result(session, sql).batches()) == [(digit * 2**23, "b" * second) for digit in "12"]


def test_a_released_result_can_still_be_read_and_an_abandoned_one_is_dropped(session):
    result = Result(session, MANY.format(100_000))
    batches = result.batches()
    first = next(batches)
    result.release()
    assert fetched(session, "SELECT 7") == [(7,)]
    assert len(first) < 100_000 == len(first) + sum(map(len, batches))

    result = Result(session, MANY.format(100_000))
    with closing(result.batches()) as batches:
        next(batches)
    result.release()
    assert fetched(session, "SELECT 8") == [(8,)]


@pytest.mark.parametrize("released", [False, True])
def test_an_error_among_the_rows_is_raised(session, released):
    result = Result(session, "SELECT IF(seq < 5000, seq, ~0 + seq) FROM seq_1_to_9000")
    if released:
        result.release()
    with pytest.raises(pymysql.Error, match="out of range"):
        list(result.batches())
    assert fetched(session, "SELECT 7") == [(7,)]


def test_a_lost_connection_is_not_the_end_of_the_rows(session, database):
    batches = Result(session, MANY.format(10**7)).batches()
    next(batches)
    database("mysql").sql(f"KILL {session.thread_id()}")
    with pytest.raises(pymysql.Error, match=r"Lost connection|killed"):
        list(batches)
