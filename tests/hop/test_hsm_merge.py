"""Merging discovered tables into a source model."""

import html

from hopcat_core import open_project
from hopcat_core.base.layout import Column, ForeignKey, Layout
from hopcat_core.base.types import INTEGER, TEXT
from hopcat_core.hop.hsm import read_source_model
from hopcat_core.hop.hsm_merge import merge_tables

ID = Column("id", INTEGER, False, 1)


def orders(*keys):
    return "CRM", "sales", "orders", Layout((ID, Column("buyer", INTEGER, True), Column("a<b", TEXT)), keys)


def test_parents_are_stubbed_in_their_own_schema_and_a_repeat_changes_nothing(hop_home):
    project, path = open_project(hop_home), hop_home / "m.hsm"
    tables = [
        orders(ForeignKey("", ("buyer",), "crm", "party", ("no",))),
        ("CRM", "sales", "party", Layout((ID,))),
    ]
    merged = merge_tables(project, path, tables)
    assert (merged.added, merged.stubs) == (["orders", "party"], ["party_2"])
    model = read_source_model(project, path)
    assert [(r.name, r.child, r.parent) for r in model.relationships] == [
        ("fk_orders_party_2", "orders", "party_2")
    ]
    assert [(f.name, f.primary_key_position) for f in model.feed("party_2").fields] == [("no", 1)]
    assert model.feed("orders").fields[2].name == "a<b"
    text = path.read_text()
    assert "<parentMultiplicity>ZERO_OR_ONE<" in text
    merge_tables(project, path, tables)
    assert path.read_text() == text
    assert merge_tables(project, path, [orders()]).relationships_removed == ["fk_orders_party_2"]


def test_whatever_else_the_file_holds_is_kept(corpus_project):
    home = corpus_project("retail-example")
    project, path = open_project(home), home / "models/source-tables-crm.hsm"
    before = path.read_text().replace("<description/>", "<description>Kept</description><!-- mine -->", 1)
    path.write_text(before)
    columns = (Column("customer_id", INTEGER, False, 1), Column("zip", TEXT))
    key = ForeignKey("fk", ("customer_id",), "public", "customer_hub", ("customer_id",))
    merged = merge_tables(project, path, [("crm", "public", "CUSTOMER_ADDRESS", Layout(columns, (key,)))])
    after = path.read_text()
    assert (merged.refreshed, merged.added, merged.relationships_added) == (["customer_address"], [], [])
    assert after.partition("<columns>")[0] == before.partition("<columns>")[0]
    assert html.unescape(after).partition("</columns>")[2] == html.unescape(before).partition("</columns>")[2]
    assert "<description>Kept</description>" in after and "<!-- mine -->" in after
    assert [each.name for each in read_source_model(project, path).feeds[0].fields] == ["customer_id", "zip"]
