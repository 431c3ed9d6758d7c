"""A browser for each test file, and a site of 150 sources for all of them."""

from functools import cache

import pytest
import yaml
from bookshop import crm
from support import chromium, project_with

from hopcat_core import load_group
from hopcat_core.definitions import discover_tables
from hopcat_core.exports.site import site
from hopcat_core.harvest import harvest

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True},
}
NOUNS = ("account", "invoice", "order", "payment", "shipment", "store", "ticket")
CHILDREN = [
    "Café",
    *(f"a_customer_{i}" for i in range(16)),
    *(f"{noun}_{i}" for noun in NOUNS for i in range(19)),
][:149]
FIELDS = [f"field_{i}" for i in range(230)]
COPIES = ", ".join(f"email as copy_{i}" for i in range(10))
BUSINESS = {
    "mailing": {"sql": f"select {COPIES} from {{{{ ref('sat_customer') }}}}"},
    "reachable": {"sql": "select email from {{ ref('sat_customer') }} where email is not null"},
    "opaque": {"sql": "select columns('na.*') from {{ ref('sat_customer') }}"},
}
MARTS = {
    "dimensions": {
        "d_customer": {
            "sql": "select * from hub_customer join sat_customer using (customer_hk)",
            "key": ["customer_id"],
            "attributes": ["name"],
        }
    },
    "facts": {
        f"f_{name}": {"sql": "select customer_id from hub_customer", "dimensions": ["d_customer"]}
        for name in NOUNS
    },
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def trouble():
    """The scripts' errors, and requests for anything but the site itself."""
    return []


@pytest.fixture(scope="module")
def tabs(browser, trouble):
    """`tabs("phone")` is the one tab of that screen, since opening a tab costs more than most tests."""

    @cache
    def tab(screen):
        page = browser.new_page(offline=True, **SCREENS[screen])
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.endswith("/site.html") or trouble.append(request.url))
        return page

    return tab


@pytest.fixture
def visit(tabs, trouble):
    """`visit(path, "#lineage")` opens a site afresh, from its file."""

    def open_page(path, address="", screen="desktop"):
        page = tabs(screen)
        page.goto("about:blank")
        page.goto(path.as_uri() + address)
        return page

    trouble.clear()
    yield open_page
    assert not trouble


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """`customer`, of 233 fields, and 149 tables that refer to it, each with a hub, link and satellite."""
    home = tmp_path_factory.mktemp("large")
    keys = {"customer": "customer_id"} | {name: f"id_{i}" for i, name in enumerate(CHILDREN)}
    hubs = {f"hub_{name}": {"key": [key], "sources": [name]} for name, key in keys.items()}
    hubs["hub_customer"]["sources"] = [*CHILDREN, "customer"]
    vault = {
        "hubs": hubs,
        "links": {f"lnk_{n}": {"hubs": [f"hub_{n}", "hub_customer"], "sources": [n]} for n in CHILDREN},
        "satellites": {f"sat_{name}": {"parent": f"hub_{name}", "source": name} for name in keys},
    }
    group = {"data_vault": ["vault.yaml"], "business_vault": ["business.yaml"], "dimensional": ["marts.yaml"]}
    documents = {
        "hopcat": {"name": "large", "connections": {"crm": "sqlite:///crm.sqlite"}, "groups": {"all": group}},
        "vault": vault,
        "business": {"tables": BUSINESS},
        "marts": MARTS,
    }
    project = project_with(home, {f"{name}.yaml": yaml.safe_dump(text) for name, text in documents.items()})
    fields = ", ".join(f"{name} text" for name in ("name", "email", *FIELDS))
    crm(
        home,
        "BEGIN",
        f"CREATE TABLE customer (customer_id integer PRIMARY KEY, {fields})",
        *(
            f'CREATE TABLE "{name}" ({keys[name]} integer PRIMARY KEY, note text, '
            "customer_id integer REFERENCES customer)"
            for name in CHILDREN
        ),
        "COMMIT",
    )
    discover_tables(project, "crm")
    models = load_group(project)
    harvest(models)
    (home / "site.html").write_text(site(models), encoding="utf-8")
    return home / "site.html"
