"""The model check."""

import pytest
from msgspec.structs import replace
from support import project_with

from hopcat_core import load_group
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import Contract, open_catalog
from hopcat_core.models.check import check_models

FIELDS = {
    "id": "integer", "name": "varchar(50)", "big": "decimal(30,2)", "at": "timestamptz", "load_date": "date",
}  # fmt: skip
LAYOUT = Layout(tuple(Column(name, parse_type(type_)) for name, type_ in FIELDS.items()))
HUB = "hubs: {hub_a: {key: [id], sources: [a]}, hub_b: {key: [name], sources: [a]}}\n"
SATELLITES = """satellites:
  sat_a: {parent: hub_a, source: a, attributes: [name]}
  sat_b: {parent: hub_b, source: a, attributes: [big]}
"""


def problems(home, dv=HUB + SATELLITES, other="name: other", bv="name: bv", dm="name: dm", live=None):
    settings = """
        name: p
        connections: {warehouse: "postgresql://${UNSET}@/d"}
        groups: {g: {data_vault: [dv.yaml, other.yaml], business_vault: [bv.yaml], dimensional: [dm.yaml]}}
    """
    files = {"hopcat.yaml": settings, "dv.yaml": dv, "other.yaml": other, "bv.yaml": bv, "dm.yaml": dm}
    project = project_with(home, files)
    record = Contract(namespace="hop/p/sources", name="a")
    open_catalog(project).put([replace(record, layout=LAYOUT)])
    found = check_models(load_group(project), {record.key: live} if live else {})
    return [f"{each.severity} {each.table}: {each.message}" for each in found if each.table]


def satellite(settings):
    return {"dv": HUB + f"satellites: {{s: {{parent: hub_a, source: a, {settings}}}}}"}


def fact(settings):
    dimension = "dimensions: {dim_a: {source: a, key: [id]}}\n"
    return {"dm": dimension + f"facts: {{f: {{sql: 'SELECT id, big FROM t', {settings}}}}}"}


def test_a_sound_model_has_no_problem(home):
    assert problems(home, **fact("dimensions: [dim_a], measures: [big]"), live=LAYOUT) == []


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (satellite("attributes: [nmae]"), "error s: s reads the contract a: unknown field 'nmae'"),
        (satellite("attributes: [load_date]"), "error s: It has two columns named load_date"),
        (satellite("order_by: [seq]"), "error s: s reads the contract a: unknown field 'seq'"),
        (satellite("track_status: true"), "error sts_s: Status tracking needs"),
        (
            satellite("types: {name: varchar(10)}"),
            "warning s: a.name is varchar(50), and name is varchar(10)",
        ),
        (satellite(f"attributes: {{{'ü' * 32}: name}}"), "error s: PostgreSQL cuts the name"),
        ({"dv": HUB + "links: {l: {hubs: [hub_a], sources: [a]}}"}, "error l: A link needs two hubs"),
        ({"dv": HUB + "links: {l: {hubs: [hub_a, hub_a], sources: [a]}}"}, "error l: Two of its hubs share"),
        ({"other": "hash: {trim: true}\nsatellites: {s: {parent: hub_a, source: a}}"}, "differ in trim"),
        (
            {"dv": "hash: {style: hop}\nhubs: {h: {key: [big], sources: [a]}}"},
            "error h: The key a.big is a BigN",
        ),
        (
            {"dv": "hash: {style: hop}\nhubs: {h: {key: [at], sources: [a]}}"},
            "error h: The key a.at is a timest",
        ),
        (
            {"dv": "hash: {style: hop}\nhubs: {h: {key: [name], sources: [a], types: {name: int}}}"},
            "error h: a.name",
        ),
        ({"bv": "scd2: {s: {satellites: [sat_a, sat_b]}}"}, "error s: Its satellites must share a parent"),
        ({"bv": "pits: {p: {satellites: [sat_a], horizon_days: -1}}"}, "error p: Its horizon"),
        (fact("measures: [big], mode: merge"), "error f: The mode merge needs a grain"),
        (fact("measures: [amount]"), "error f: f reads its query: unknown field 'amount'"),
        (fact("measures: [big], as_of: day"), "error f: Its query has no column day"),
        (fact("dimensions: {dim_a: {key: [id, big]}}"), "error f: a_key gives 2 fields"),
        (
            {"dm": "range_dimensions: {r: {bands: {a: {to: 5}, b: {from: 4}}}}"},
            "warning r: The bands a and b",
        ),
    ],
)
def test_each_rule(home, files, expected):
    (found,) = problems(home, **files)
    assert expected in found


def test_live_layouts_are_checked_in_place_of_the_contract(home):
    id_, name, _, *rest = LAYOUT.columns
    found = problems(home, live=Layout((id_, replace(name, type=parse_type("varchar(80)")), *rest)))
    assert found[0] == "error sat_b: a.big is in the contract, but not in the source."
    assert "warning sat_a: a.name is varchar(80), and name is varchar(50)" in found[2]
