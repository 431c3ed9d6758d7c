"""Plain helpers for tests."""

import os
import textwrap
from contextlib import contextmanager

import pytest
import yaml

from hopcat_core import open_project

VAULT = """
    hubs:
      hub_customer:
        key: [customer_id]
        sources: [customer, orders]
      hub_order:
        key: [order_id]
        sources: [orders]
    links:
      lnk_order_customer:
        hubs: [hub_order, hub_customer]
        sources: [orders]
    satellites:
      sat_customer:
        parent: hub_customer
        source: customer
        attributes: [name, email]
"""


def needs(variable):
    """The value of an environment variable that locates a server, browser or the corpus."""
    if value := os.environ.get(variable):
        return value
    if os.environ.get("HOPCAT_TEST_NO_SKIPS"):
        pytest.fail(f"{variable} is not set")
    return pytest.skip(f"set {variable} to run this test")


@contextmanager
def chromium():
    """Headless Chromium that reaches only this machine."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("HOPCAT_TEST_BROWSER"), args=flags)


def write(home, files):
    """Write text files, dedented, below a folder."""
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def project_with(home, files):
    """Write files, `hopcat.yaml` among them, and open the project."""
    write(home, files)
    return open_project(home)


def crm_project(home, url="sqlite:///crm.db", name="shop", **settings):
    """A project that has only the connection `crm`."""
    config = {"name": name, "connections": {"crm": {"url": url, **settings}}}
    return project_with(home, {"hopcat.yaml": yaml.safe_dump(config)})
