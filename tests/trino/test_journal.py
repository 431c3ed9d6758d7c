"""Plans, late rows and undo on Trino, in few tables, since each of their statements is slow."""

import pytest
from lab import Lab, day

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import HopcatError
from hopcat_core.plan import plan
from hopcat_core.undo import undo
from hopcat_core.wave import UpdateOptions

VAULT = """
    columns: {load_end_date: until}
    hubs: {hub_c: {key: id, sources: c}}
    satellites: {sat_c: {parent: hub_c, source: c, attributes: [city], order_by: since}}
"""
MART = """
    dimensions: {dim_c: {source: c, key: id, effective: since, attributes: {city: type2}}}
    facts: {f: {source: sale, mode: append, dimensions: dim_c, as_of: sold, measures: amount}}
"""


def content(lab):
    return {name: lab.bag(f"SELECT * FROM {name}") for name in lab.warehouse.model_names()}


def test_late_rows_are_planned_loaded_and_undone(lab):
    lab.table("c", "id integer, city text, since timestamp", [(1, "A", day(1)), (1, "A", day(5))])
    lab.table("sale", "id integer, sold timestamp, amount integer", [(1, day(4), 10), (2, day(4), 20)])
    lab.models(VAULT, dm=MART)
    models = load_group(open_project(lab.home))
    planned = plan(models, UpdateOptions(), sql=True)
    assert planned.passed and all(table.sql for table in planned.tables), planned.reasons
    with pytest.raises(HopcatError, match="no temporary tables, so a plan cannot count rows"):
        plan(models, UpdateOptions(), rows=True)
    assert lab.names() == []
    lab.load(1)
    first = content(lab)

    lab.fill("c", [(1, "B", day(3)), (2, "C", day(1))])
    lab.fill("sale", [])
    lab.load(2)
    cities = "SELECT s.load_date, city FROM sat_c s JOIN hub_c USING (c_hk) WHERE id = 1"
    assert [city for _, city in lab.rows(cities)] == ["A", "B", "A"]
    assert lab.rows("SELECT version, city FROM dim_c WHERE id = 1") == [(1, "A"), (2, "B"), (3, "A")]
    assert lab.rows("SELECT amount, city FROM f JOIN dim_c USING (c_key)") == [(10, "B"), (20, "C")]
    undo(models)
    assert content(lab) == first


def test_two_schemas_of_one_catalog_have_a_journal_each(lab, tmp_path, database):
    (tmp_path / "other").mkdir()
    other = Lab(tmp_path / "other", database("trino"), lab.source)
    lab.table("c", "id integer", [(1,)])
    other.discover("c")
    for project in (lab, other):
        project.models("hubs: {hub_c: {key: id, sources: c}}")
    lab.load(1)
    with pytest.raises(HopcatError, match="No load of all can be undone"):
        undo(load_group(open_project(other.home)))
    undo(load_group(open_project(lab.home)))
    assert lab.rows("SELECT * FROM hub_c") == []
