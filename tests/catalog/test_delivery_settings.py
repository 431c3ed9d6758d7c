import json
from datetime import timedelta
from fractions import Fraction

import pytest
from msgspec.structs import replace
from support import crm_project, project_with

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import Contract, DeliverySettings, InDatabase, InFiles, open_catalog
from hopcat_core.definitions import OutputOptions
from hopcat_core.definitions.exchange import export_file, import_file
from hopcat_core.models.modelset import Contracts

TYPES = {"id": "bigint", "at": "timestamp", "op": "text", "price": "decimal(9,2)"}
LAYOUT = Layout(tuple(Column(name, parse_type(type_)) for name, type_ in TYPES.items()))


@pytest.fixture
def catalog(home):
    catalog = open_catalog(crm_project(home))
    places = {"table": InDatabase("crm", table="t"), "drop": InFiles("CSV", "in")}
    catalog.put(
        Contract(namespace=catalog.source_namespace, name=name, indicator=name, location=place, layout=LAYOUT)
        for name, place in places.items()
    )
    return catalog


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("table", "--cursor AT --look-back 90m", {"cursor": "at", "look_back": timedelta(minutes=90)}),
        ("table", "--cursor id --look-back 0", {"cursor": "id", "look_back": 0}),
        ("table", "--cursor id --reconcile never", {"cursor": "id", "reconcile": None}),
        ("table", "--cursor id --reconcile 3d", {"cursor": "id", "reconcile": timedelta(days=3)}),
        ("drop", "--operation op --cursor id", {"operation": "op", "cursor": "id"}),
        ("table", "--as-of at", {"as_of_field": "at"}),
        ("drop", "--as-of yyyyMMdd_HHmm", {"as_of_pattern": "yyyyMMdd_HHmm"}),
        ("drop", "--file-field origin", {"file_field": "origin"}),
        ("table", "--reject-rows 10000", {"rejects": 10_000}),
        ("drop", "--reject-rows 0.5%", {"rejects": Fraction(1, 200)}),
        ("drop", "--expect-every 1d", {"expect_every": timedelta(days=1)}),
    ],
)
def test_a_setting_is_stored_exported_shown_and_unset(
    home, tmp_path, hopcat, catalog, name, options, expected
):
    hopcat(home, "catalog", "set", name, *options.split())
    contract = catalog.find(name)
    assert contract.deliveries == DeliverySettings(**expected)
    assert (contract.files.mode == "each") == ("as_of_pattern" in expected)
    assert contract.layout.names == [*TYPES, *(["origin"] if "file_field" in expected else [])]
    option, value = options.split()[-2:]
    assert f"{option[2:]} {value}" in hopcat(home, "catalog", "show", name)

    export_file(crm_project(home), [contract], tmp_path / "out.csv")
    other = project_with(tmp_path / "other", {"hopcat.yaml": "name: other"})
    import_file(other, tmp_path / "out.csv", OutputOptions())
    assert open_catalog(other).records() == [contract]

    hopcat(home, "catalog", "set", name, *(f"--unset={option[2:]}" for option in options.split()[::2]))
    assert (catalog.find(name).deliveries, catalog.find(name).layout.names) == (DeliverySettings(), [*TYPES])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("table", "--cursor idd", "unknown field 'idd'"),
        ("table", "--cursor op", "op is text"),
        ("table", "--cursor price", "a whole number, and price is decimal(9,2)"),
        ("drop", "--cursor id", "--cursor is for a source in a database"),
        ("table", "--cursor id --look-back 2h", "must be a number"),
        ("table", "--cursor at --look-back 5", "must be a time"),
        ("table", "--cursor at --look-back soon", "such as 90m"),
        ("table", "--look-back 2h", "goes with --cursor"),
        ("table", "--cursor at --reconcile 0d", "or never"),
        ("table", "--operation at", "at is timestamp"),
        ("table", "--as-of op", "a date or a timestamp"),
        ("drop", "--as-of day", "no date mask either"),
        ("drop", "--as-of MM-dd", "no date mask either"),
        ("table", "--as-of yyyy-MM-dd", "for a source of files"),
        ("drop", "--as-of yyyy-MM-dd --files latest", "cannot go with `--files latest`"),
        ("table", "--file-field origin", "for a source of files"),
        ("drop", "--file-field op", "already has a field op"),
        ("drop", "--reject-rows 10001", "up to 10000"),
        ("drop", "--reject-rows 101%", "a share such as 1%"),
        ("drop", "--reject-rows 5 --delivery-type FULL_SNAPSHOT", "needs a key"),
        ("drop", "--expect-every 1", "a time such as"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused(home, hopcat, catalog, name, options, message):
    before = catalog.records()
    assert message in hopcat(home, "catalog", "set", name, *options.split(), exits=2)
    assert catalog.records() == before


def test_unsetting_a_cursor_takes_its_own_settings_along(home, hopcat, catalog):
    hopcat(home, "catalog", "set", "table", "--cursor", "id", "--look-back", "5", "--reconcile", "1d")
    hopcat(home, "catalog", "set", "table", "--unset", "cursor")
    assert catalog.find("table").deliveries == DeliverySettings()


def test_a_damaged_setting_stops_a_model_and_can_be_mended(home, hopcat, catalog):
    catalog.put([replace(catalog.find("drop"), deliveries=DeliverySettings(rejects=Fraction(1, 8)))])
    path = catalog.path(catalog.source_namespace, "drop")
    assert json.loads(path.read_text())["customProperties"]["hopcat.reject_rows"]["value"] == "12.5%"
    path.write_text(path.read_text().replace("12.5%", "some"))
    with pytest.raises(ProjectError, match="catalog set --reject-rows"):
        Contracts([catalog])["drop"]
    hopcat(home, "catalog", "set", "drop", "--reject-rows", "3")
    assert Contracts([catalog])["drop"].deliveries.rejects == 3
