"""The example shop: its project, and five days in its life."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hopcat_core.base.errors import ProjectError
from hopcat_core.definitions import Definition, discover_source, discover_tables, edit_contracts
from hopcat_core.erasure import Erasure, erase
from hopcat_core.harvest import apply_harvest, harvest
from hopcat_core.workspace import load_group, open_project
from hopcat_dagster.demo.shop import ICEBERG_CATALOG, SOURCES, Shop

_MARK = ".hopcat-demo"


@dataclass(frozen=True)
class Day:
    title: str
    story: str
    load_date: datetime
    passes: bool = True
    erasure: Erasure | None = None
    """What was erased before its wave."""


def write_project(home: Path, *, fresh: bool = False) -> None:
    """The project, its still empty sources, and their contracts."""
    if fresh and (home / _MARK).exists():
        shutil.rmtree(home)
    if home.exists() and any(home.iterdir()):
        advice = "--fresh replaces that demo." if (home / _MARK).exists() else "Name another folder."
        raise ProjectError(f"{home} is not empty. {advice}")
    shutil.copytree(
        Path(__file__).with_name("project"), home, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    (home / _MARK).touch()
    (home / ".gitignore").write_text("data/\nwork/\n.env\n")
    project = open_project(home)
    Shop(project.home).open()
    snapshot = {"delivery_type": "FULL_SNAPSHOT"}
    for connection in ("crm", "till"):
        discover_tables(project, connection, settings=Definition(**snapshot))
    edit_contracts(project, ["customer"], personal=dict.fromkeys(("name", "email", "phone"), ()))
    edit_contracts(
        project,
        ["member"],
        derived={"name": "first_name || ' ' || last_name"},
        personal=dict.fromkeys(("first_name", "last_name", "email"), ()),
    )
    files = f"${{PROJECT_HOME}}/{SOURCES}"
    for definition in (
        Definition(source_type="CSV", path=f"{files}/products.csv", **snapshot),
        Definition(source_type="PARQUET", path=f"{files}/order_lines"),
        Definition(
            source_type="ICEBERG",
            iceberg_uri=f"sqlite:///{files}/{ICEBERG_CATALOG}",
            iceberg_namespace="logistics",
            iceberg_table="shipments",
        ),
    ):
        discover_source(project, definition)


def play(home: Path, last: datetime | None = None) -> Iterator[Day]:
    """Changes the sources for each day in turn. The caller runs the day's wave before asking for the next."""
    last = last or datetime.now(UTC).replace(
        hour=0, minute=0, second=0, microsecond=0, tzinfo=None
    ) - timedelta(1)
    days = [last - timedelta(back) for back in (4, 3, 2, 1, 0)]
    shop = Shop(open_project(home).home)

    shop.trade(days[0], customers=40, orders=120)
    yield Day(
        "the first load",
        "Two databases, a CSV file, Parquet files and an Iceberg table go into an empty warehouse.\n"
        "The web shop and the store both have a customer 1, so the hub keeps web:1 and store:1 apart.",
        days[0],
    )

    shop.trade(days[1], customers=5, orders=30)
    shop.move_customers()
    yield Day(
        "a day of changes",
        "New orders come in, three customers move, one leaves, and a price goes up.",
        days[1],
    )

    shop.trade(days[2], customers=4, orders=25)
    shop.upgrade_crm()
    story = "A CRM upgrade drops customer.phone and widens customer.city. Nobody tells the warehouse team."
    yield Day("drift", story, days[2], passes=False)

    for model in (home / "models").glob("*.yaml"):
        model.write_text(model.read_text().replace("email, phone, city", "email, city"))
    project = open_project(home)
    apply_harvest(project, harvest(load_group(project)), ["customer"], fields=True)
    story = (
        "The team takes phone out of the models, and accepts the new shape with `hopcat apply --fields`.\n"
        "The held tables catch up. The phone numbers already stored stay in history."
    )
    yield Day("the repair", story, days[3])

    story = (
        "Customer 11 of the web shop asks to be forgotten: `hopcat erase hub_customer web:11`.\n"
        "The orders and their totals stay. The CRM still has the name, and no wave brings it back."
    )
    yield Day("an erasure", story, days[4], erasure=erase(project, "hub_customer", ["web:11"]))
