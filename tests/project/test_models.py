"""YAML models: their errors, their order, and their templates."""

import copy
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.lineage import build_lineage
from hopcat_core.models.check import check_models
from hopcat_core.models.templates import Templates
from hopcat_core.project.variables import Variables
from hopcat_dagster.demo import write_project


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    write_project(home := tmp_path_factory.mktemp("demo"))
    return home


@pytest.fixture
def group(demo):
    """`group(business=text)` loads the demo with that file in place of its own."""
    originals = {path: path.read_text() for path in (demo / "models").iterdir()}

    def load(**texts):
        for path, original in originals.items():
            path.write_text(textwrap.dedent(texts.get(path.stem, original)))
        return load_group(open_project(demo))

    load.originals = {path.stem: text for path, text in originals.items()}
    yield load
    write(demo, originals)


def test_layer_order_then_file_order_except_for_what_a_table_reads(group):
    business = """
        tables:
          c: {sql: SELECT * FROM b}
          a: {from: hub_order}
          b: {sql: "SELECT 1 FROM {{ ref('a') }}"}
          d: {sql: SELECT 1}
    """
    tables = group(business=business, mart="facts: {}").tables
    assert [each.name for each in tables if each.layer != "dv"] == ["a", "b", "c", "d"]
    assert [each.kind for each in tables[:6]] == ["hub"] * 3 + ["link"] * 2 + ["satellite"]


@pytest.mark.parametrize(
    ("business", "message"),
    [
        ("tables: {a: {from: b}, b: {from: a}}", "read each other: a → b → a"),
        ("tables: {a: {sql: SELECT * FROM b}, b: {sql: SELECT * FROM a}}", "read each other"),
        ("tables: {a: {sql: SELECT * FROM f}}", "in a later layer"),
        ("tables: {hub_order: {sql: SELECT 1}}", "defined twice"),
        ("tables: {a: {sql: 'SELECT 1; DROP TABLE hub_order'}}", "must be one SELECT"),
        (
            "scd2:\n  h: {satellites: hub_order}",
            "business.yaml:2: hub_order is a hub, where a satellite is needed",
        ),
        (
            "tables:\n  a:\n    sql: SELECT * FROM {{ ref('sat_ordr') }}",
            ":2: unknown table 'sat_ordr'. Did you mean",
        ),
        ("tables: {a: {sql: SELECT 1, from: hub_order}}", "exactly one of"),
        ("pits: {p: {satellites: sat_order, end: 01/02/2024}}", "is not a date"),
        (
            "tables: {"
            + ", ".join(f"t{i}: {{from: t{i + 1}}}" for i in range(2000))
            + ", t2000: {sql: SELECT 1}}",
            "deep",
        ),
    ],
    ids=lambda each: each[:30],
)
def test_wrong_models_are_refused(group, business, message):
    with pytest.raises(ProjectError, match=message):
        build_lineage(group(business=business, mart="facts: {f: {sql: SELECT 1 AS n, measures: n}}"))


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(500) %}" * 4 + "{% endfor %}" * 4,
        "{{ 'x' * 10 ** 10 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ range(10 ** 9) | list }}",
        "{{ 'x' | center(10 ** 10) }}",
        "{{ 'x'.ljust(10 ** 10) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '{:9999999999}'.format(1) }}",
        "{{ ('x' * 10 ** 6) | replace('x', 'y' * 10 ** 6) }}",
        "{% macro m(s) %}{{ m(s ~ s) }}{% endmacro %}{{ m('x') }}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{% set n = namespace(x=2) %}{% for i in range(99) %}{% set n.x = n.x * n.x %}{% endfor %}",
        "{{ ''.__class__.__mro__ }}",
        "{% include '/etc/passwd' %}",
        "{{ nothing }}",
    ],
)
def test_runaway_templates_are_refused(template, memory_cap):
    with pytest.raises(ProjectError, match="The SQL of t") as refusal:
        Templates(Variables(Path("/"), {}), ref=None).query(template, "t")
    assert not str(refusal.value).endswith("render: .")  # as a MemoryError would


def test_ordinary_templates_render():
    template = """
        {%- macro listed(names) %}{% for n in names %}{{ caller(n) }}{{ ', ' if not loop.last }}
        {%- endfor %}{% endmacro -%}
        {%- call(n) listed(['a', 'b'] + var('more', ['c'])) -%}
        {{ '%s_%02d' % (n | upper, 2 ** 3 * 1) }}{% endcall %}
        {{- ' {}'.format(['x', 'y'] | map('replace', 'x', 'z') | join('-')) }};
    """
    assert Templates(Variables(Path("/"), {}), ref=None).query(template, "t").sql == "A_08, B_08, C_08 z-y"


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


WORDS = [
    "",
    "hub_order",
    "sat_order",
    "orders",
    "order_id",
    "dim_date",
    "key",
    "sources",
    "external",
    "true",
    "-1",
    "9999-12-31",
]
ODD = st.recursive(
    st.none() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=3,
)


def test_any_change_to_a_model_loads_or_is_refused(group):
    documents = {name: yaml.safe_load(text) for name, text in group.originals.items()}

    @settings(max_examples=150)
    @given(st.sampled_from(list(places(documents))[1:]), ODD)
    def check(path, value):
        parent = changed = copy.deepcopy(documents)
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        with suppress(HopcatError):
            models = group(**{path[0]: yaml.safe_dump(changed[path[0]], sort_keys=False)})
            assert (
                any(each.severity == "error" for each in check_models(models)) or build_lineage(models).nodes
            )

    check()
