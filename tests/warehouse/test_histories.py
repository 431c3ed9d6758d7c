"""Random histories go through the loaders and through a plain Python model, and they agree."""

import hashlib
from collections import Counter
from datetime import datetime, timedelta
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import day

from hopcat_core.warehouse.deliveries import seen

START, END = datetime(1900, 1, 1), datetime(9999, 12, 31, 23, 59, 59)
VALUES = st.sampled_from([None, "", "x", "y"])
SNAPSHOTS = st.lists(
    st.dictionaries(st.integers(1, 12), st.tuples(VALUES, VALUES, VALUES), min_size=6), min_size=4, max_size=5
)
VAULT = """
    hubs: {hub_s: {key: id, sources: s}, hub_a: {key: a, sources: s}}
    links: {lnk_sa: {hubs: [hub_s, hub_a], sources: s}}
    satellites:
      sat_a: {parent: hub_s, source: s, attributes: a, track_status: true}
      sat_bc: {parent: hub_s, source: s, attributes: [b, c]}
      sat_sa: {parent: lnk_sa, source: s, attributes: b}
"""
BUSINESS = "scd2: {history: {satellites: [sat_a, {sat_bc: b}]}}"
MART = """
    dimensions:
      dim_mixed: {source: s, key: id, attributes: {a: type2, b: type1, c: type3}}
      dim_flat: {source: s, key: id, attributes: [a, b]}
      dim_history: {from: history, key: id, type: 2, attributes: a, effective: valid_from}
    facts:
      f: {from: sat_bc_keyed, dimensions: dim_history, as_of: load_date, degenerate: [id, load_date]}
"""
KEYED = "\ntables: {sat_bc_keyed: {sql: 'SELECT id, s.load_date FROM sat_bc s JOIN hub_s USING (s_hk)'}}"


def md5(value):
    return "0" * 32 if value is None else hashlib.md5(str(value).encode()).hexdigest()


def changes(events):
    """The first of each run of equal values among (moment, value) pairs."""
    return [next(run) for _, run in groupby(events, lambda event: event[1])]


def intervals(events, first=None):
    starts = [first or events[0][0], *(moment for moment, _ in events[1:])]
    return list(zip(starts, [*starts[1:], END], (value for _, value in events), strict=True))


def expected(snapshots):
    want = {}

    def add(query, *rows):
        want.setdefault(query, Counter()).update(rows)

    for id_ in {id_ for snapshot in snapshots for id_ in snapshot}:
        hk = md5(id_)
        rows = [(day(n), snapshot[id_]) for n, snapshot in enumerate(snapshots, 1) if id_ in snapshot]

        def changes_of(pick, rows=rows):
            return changes([(moment, pick(*row)) for moment, row in rows])

        add("s_hk, id, load_date FROM hub_s", (hk, id_, rows[0][0]))
        add("s_hk, load_date, a FROM sat_a", *((hk, *each) for each in changes_of(lambda a, b, c: a)))
        add(
            "s_hk, load_date, b, c FROM sat_bc", *((hk, t, *v) for t, v in changes_of(lambda a, b, c: (b, c)))
        )
        for a in {row[0] for _, row in rows}:
            own, link = [(t, row[1]) for t, row in rows if row[0] == a], md5(f"{hk}||{md5(a)}")
            add("sa_hk, s_hk, a_hk, load_date FROM lnk_sa", (link, hk, md5(a), own[0][0]))
            add("sa_hk, load_date, b FROM sat_sa", *((link, *each) for each in changes(own)))
        presence = [
            (day(n), "ACTIVE" if id_ in s else "DELETED")
            for n, s in enumerate(snapshots, 1)
            if day(n) >= rows[0][0]
        ]
        add("s_hk, load_date, record_status FROM sts_a", *((hk, *each) for each in changes(presence)))
        versions = intervals(changes_of(lambda a, b, c: (a, b)), START)
        add("id, valid_from, valid_to, a, b FROM history", *((id_, *span, *v) for *span, v in versions))

        last = rows[-1][1]
        add("id, a, b FROM dim_flat WHERE flat_key > 0", (id_, *last[:2]))
        for number, (start, end, a) in enumerate(intervals(changes_of(lambda a, b, c: a)), 1):
            *_, before, c = [None, *(c for t, c in changes_of(lambda a, b, c: c) if t < end)]
            columns = "id, version, valid_from, valid_to, is_current, a, b, c, c_prev"
            query = f"{columns} FROM dim_mixed WHERE mixed_key > 0"
            add(query, (id_, number, start, end, end == END, a, last[1], c, before))
        spans = intervals(changes_of(lambda a, b, c: a), START)
        add(
            "id, valid_from, valid_to, a FROM dim_history WHERE history_key > 0",
            *((id_, *each) for each in spans),
        )
        for moment, _ in changes_of(lambda a, b, c: (b, c)):
            [a] = [a for start, end, a in spans if start <= moment < end]
            add(
                "f.id, f.load_date, d.id, a FROM f JOIN dim_history d USING (history_key)",
                (id_, moment, id_, a),
            )
    return want


@pytest.mark.parametrize("copy_from", [1, 1000], ids=["changes only", "in full"])
def test_snapshots(undisturbed, monkeypatch, copy_from):
    lab = undisturbed
    monkeypatch.setattr(seen, "MIN_ROWS", copy_from)
    lab.table("s", "id integer PRIMARY KEY, a text, b text, c text", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT, BUSINESS + KEYED, MART)

    @settings(max_examples=3)
    @given(SNAPSHOTS)
    def check(snapshots):
        lab.reset()
        keys = set()
        for number, snapshot in enumerate(snapshots, 1):
            lab.fill("s", [(id_, *row) for id_, row in snapshot.items()])
            lab.load(number)
            before, keys = keys, set(lab.warehouse.sql("SELECT mixed_key, id, valid_from FROM dim_mixed"))
            assert before <= keys and len({key for key, *_ in keys}) == len(keys)
        assert set(lab.load(len(snapshots)).values()) == {0}
        for query, rows in expected(snapshots).items():
            assert lab.bag(f"SELECT {query}") == rows, query

    check()


def test_ordered_batches(lab):
    lab.table("s", "id integer, v text, n integer")
    lab.models(
        "hubs: {hub_s: {key: id, sources: s}}\n"
        "satellites: {sat_s: {parent: hub_s, source: s, attributes: v, order_by: n}}"
    )
    batch = st.dictionaries(
        st.integers(1, 25), st.lists(st.sampled_from([None, "a", "b"]), min_size=1, max_size=4), min_size=15
    )

    @settings(max_examples=3)
    @given(st.lists(batch, min_size=4, max_size=4))
    def check(batches):
        lab.reset()
        stored = {}
        for number, rows in enumerate(batches, 1):
            lab.fill("s", [(id_, v, n) for id_, values in rows.items() for n, v in enumerate(values)][::-1])
            lab.load(number)
            for id_, values in rows.items():
                sequence, old = [v for v, _ in groupby(values)], [v for _, v in stored.setdefault(id_, [])]
                if old[-len(sequence) :] != sequence:
                    new = sequence[old[-1:] == sequence[:1] :]
                    stored[id_] += [(day(number) + timedelta(microseconds=n), v) for n, v in enumerate(new)]
        assert lab.bag("SELECT s_hk, load_date, v FROM sat_s") == Counter(
            (md5(k), *row) for k, rows in stored.items() for row in rows
        )

    check()
