import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopcat_core.base.types import INTEGER
from hopcat_core.lineage import Ref
from hopcat_core.lineage.graph import SAME_NAME
from hopcat_core.lineage.sql import Output, Relation, Trace, Unresolved
from hopcat_core.models import sqltext

TABLES = {"t": "kab", "u": "kcd"}


def relation(schema, name):
    if name not in TABLES:
        return Relation((), frozenset([Ref(name, SAME_NAME)]))
    return Relation(tuple(Output(each, INTEGER, frozenset([Ref(name, each)])) for each in TABLES[name]))


def trace(sql):
    return Trace(sqltext.parse(sql, "duckdb"), "duckdb", relation)


def words(refs):
    return " ".join(sorted(ref.node + ref.column for ref in refs))


@pytest.mark.parametrize(
    ("sql", "columns", "rows"),
    [
        ("select A, b + 1 as x from t", {"A": "ta", "x": "tb"}, ""),
        (
            "select * from t join u using (k)",
            {"k": "tk", "a": "ta", "b": "tb", "c": "uc", "d": "ud"},
            "tk uk",
        ),
        ("select k from t full join u using (k)", {"k": "tk uk"}, "tk uk"),
        ("select k, x from t unpivot (x for n in (a, b))", {"k": "tk", "x": "ta tb"}, "ta tb"),
        (
            "select p.* from (select * from t) q unpivot include nulls (x for n in (a as 'A', b)) p",
            {"k": "tk", "n": "", "x": "ta tb"},
            "",
        ),
        (
            "select x, y from t unpivot ((x, y) for n in ((a, b), (k, b)))",
            {"x": "ta tk", "y": "tb"},
            "ta tb tk",
        ),
        (
            "select * from (unpivot t on a, b into name n value x)",
            {"k": "tk", "n": "", "x": "ta tb"},
            "ta tb",
        ),
        ("select a from t natural join u", {"a": "ta"}, "tk uk"),
        ("select u.* from t join u on t.a = u.c where b > 0", {"k": "uk", "c": "uc", "d": "ud"}, "ta tb uc"),
        ("select * from t semi join u on a = c", {"k": "tk", "a": "ta", "b": "tb"}, "ta uc"),
        ("with w as (select * from t) select a from w", {"a": "ta"}, ""),
        ("with t(x) as (select c from u) select x from t", {"x": "uc"}, ""),
        ("select a from t union all select c from u", {"a": "ta uc"}, ""),
        ("select a from (select a, b from t union select c, d from u)", {"a": "ta uc"}, "ta tb uc ud"),
        ("select a from t except select c from u", {"a": "ta"}, "ta uc"),
        ("select k, a from t union all by name select c, k from u", {"k": "tk uk", "a": "ta", "c": "uc"}, ""),
        ("select a from (select distinct * from t)", {"a": "ta"}, "ta tb tk"),
        ("select distinct on (k) a from t order by b", {"a": "ta"}, "tb tk"),
        ("select k, sum(a) s, count(*) n from t group by 1", {"k": "tk", "s": "ta", "n": ""}, "tk"),
        ("select k, sum(a) s from t group by all having s > 1", {"k": "tk", "s": "ta"}, "ta tk"),
        ("select a as b from t order by b limit 1", {"b": "ta"}, "ta tb"),
        ("select lag(a) over (partition by k order by b) x from t", {"x": "ta tb tk"}, ""),
        ("select sum(a) over w x from t window w as (order by b)", {"x": "ta tb"}, ""),
        ("select a from t qualify row_number() over (partition by k) = 1", {"a": "ta"}, "tk"),
        ("select (select max(c) from u where u.k = t.k) x from t", {"x": "uc"}, "tk uk"),
        ("select a from t where exists (select * from u where c = b)", {"a": "ta"}, "tb uc"),
        ("select a from t where b in (select c from u)", {"a": "ta"}, "tb uc"),
        ("select a + 1 as x, x * b as y from t", {"x": "ta", "y": "ta tb"}, ""),
        ("select * exclude (a) replace (b + a as b) from t", {"k": "tk", "b": "ta tb"}, ""),
        ("select * rename (a as z) from t", {"k": "tk", "z": "ta", "b": "tb"}, ""),
        ("select to_json(t) j from t", {"j": "ta tb tk"}, ""),
        ("select count(distinct t.*) n from t", {"n": "ta tb tk"}, ""),
        ("select a.part from t", {"part": "ta"}, ""),
        ("select x from t, lateral (select a + 1 as x) l", {"x": "ta"}, ""),
        ("select x from t, unnest([a, b]) as e(x)", {"x": "ta tb"}, "ta tb"),
        ("select x from (values (1), (2)) v(x)", {"x": ""}, ""),
        ("select z, a from t, elsewhere", {"z": "elsewherez", "a": "ta"}, ""),
        ("select list_transform([a], v -> v + b) x from t", {"x": "ta tb"}, ""),
        (
            "with recursive r(x, y) as (select a, 0 from t union all select y + c, x from r, u) "
            "select y from r",
            {"y": "ta uc"},
            "",
        ),
    ],
)
def test_columns_and_rows(sql, columns, rows):
    found = trace(sql)
    assert {each.name: words(each.refs) for each in found.result.columns} == columns
    assert words(found.rows) == rows


@pytest.mark.parametrize(
    "sql",
    [
        "select nothing from t",
        "select columns('a') from t",
        "select * from t pivot (sum(a) for k in (1, 2))",
        "select * from elsewhere union all select * from t",
    ],
)
def test_what_is_not_understood_is_refused(sql):
    with pytest.raises(Unresolved):
        trace(sql)


_COLUMN = st.sampled_from("xyz")
_STEPS = [
    "select * from ({0}) where {2} > 1",
    "select {2} + {3} as x, y, {3} as z from ({0})",
    "with w as ({0}) select z as x, x as y, y as z from w",
    "({0}) union all ({1})",
    "({0}) except ({1})",
    "select l.x, r.y, l.z from ({0}) l join ({1}) r on l.{2} = r.{3}",
    "select {2} as x, sum(y) as y, count(*) as z from ({0}) group by 1",
    "select x, y, rank() over (partition by {2} order by {3}) as z from ({0})",
    "select * from ({0}) where {2} in (select {3} from ({1}))",
    "select distinct * from ({0})",
]
_QUERIES = st.recursive(
    st.sampled_from(["select k x, a y, b z from t", "select c x, k y, d z from u"]),
    lambda inner: st.builds(str.format, st.sampled_from(_STEPS), inner, inner, _COLUMN, _COLUMN),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def engine():
    with duckdb.connect(config={"threads": 1}) as session:
        yield session


@settings(max_examples=60)
@given(sql=_QUERIES, wanted=_COLUMN)
def test_a_column_outside_the_lineage_cannot_change_the_result(engine, sql, wanted):
    sql = f"select {wanted} from ({sql})"
    found = trace(sql)
    matter = found.result.refs | found.rows

    def result(scramble):
        for table, names in TABLES.items():
            values = (
                f"hash(i, '{table}{name}', {int(scramble and Ref(table, name) not in matter)}) % 4 as {name}"
                for name in names
            )
            engine.execute(f"create or replace view {table} as select {', '.join(values)} from range(8) r(i)")
        return sorted(engine.execute(sql).fetchall())

    assert result(False) == result(True)
