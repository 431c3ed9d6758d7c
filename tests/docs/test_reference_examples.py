"""The examples of the reference parse, load and run."""

import re
import shlex
import textwrap

import pytest
from docs.manual import ALL_PAGES, REFERENCE, blocks, commands, text_of
from support import write

from hopcat_core.base.yamlfile import read_yaml
from hopcat_core.project.config import ProjectConfig

REFERENCE_TEXT = text_of(REFERENCE.values())


def test_command_lines_parse():
    lines = [
        shlex.split(command, comments=True)[1:]
        for block in blocks(text_of(ALL_PAGES), "sh", "console")
        for line in re.findall(r"^(?:\$ )?(hopcat .*)", block.replace("\\\n", " "), re.MULTILINE)
        for command in re.split(r" && (?=hopcat )", line)
    ]
    assert len(lines) > 10
    known = dict(commands())
    for words in lines:
        length = max(n for n in range(3) if tuple(words[:n]) in known)
        command = known[tuple(words[:length])]
        options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert length and {each for each in words if each.startswith("--")} <= options, words


def test_settings_examples_are_valid(tmp_path):
    examples = [
        each for each in blocks(REFERENCE_TEXT, "yaml") if not each.startswith(("# models/", "type:"))
    ]
    assert len(examples) > 3
    for example in examples:
        of_a_group = example.startswith("quality:")
        text = "groups:\n g:\n" + textwrap.indent(example, "  ") if of_a_group else example
        (tmp_path / "hopcat.yaml").write_text(text)
        assert read_yaml(tmp_path / "hopcat.yaml", ProjectConfig).value != ProjectConfig()


@pytest.fixture
def shop(tmp_path, database, hopcat, monkeypatch):
    """The README's steps, then the models of the manual in place of the draft."""
    crm = database("sqlite")
    crm.sql(
        "CREATE TABLE customer (customer_id integer PRIMARY KEY, name text, city text)",
        """CREATE TABLE orders (order_id integer PRIMARY KEY, buyer_id integer REFERENCES customer,
           payer_id integer REFERENCES customer, ordered_at timestamp, amount decimal(8,2), gift boolean)""",
        "CREATE TABLE country (code varchar(2) PRIMARY KEY, name text)",
        "INSERT INTO customer VALUES (1, 'A', 'Oslo')",
        "INSERT INTO orders VALUES (7, 1, NULL, '2024-05-01 10:00', 120, 0)",
    )
    monkeypatch.chdir(tmp_path)
    hopcat(tmp_path, "init", "shop", "--source", f"crm={crm.url}")
    home = tmp_path / "shop"
    hopcat(home, "catalog", "discover", "--connection", "crm", "--delivery-type", "FULL_SNAPSHOT")
    write(home, {each.split()[1]: each for each in blocks(REFERENCE["models"].read_text(), "yaml")})
    for name in ("business", "mart"):
        hopcat(home, "model", "add", home / f"models/{name}.yaml")
    settings = (home / "hopcat.yaml").read_text()
    (home / "hopcat.yaml").write_text(settings.replace("\n  shop:", "\n  sales:"))
    return home


def test_the_models_load(shop, hopcat):
    hopcat(shop, "update")
    query = (
        "SELECT town, ordered_key, size, gift FROM fct_sales JOIN dim_customer ON customer_key = buyer_key"
    )
    hopcat(shop, "dataset", "write", "x", "--query", f"{query} JOIN dim_flags USING (flags_key)")
    assert hopcat(shop, "dataset", "read", "x", "--json") == [
        {"town": "Oslo", "ordered_key": 20240501, "size": "large", "gift": False}
    ]


def test_the_python_examples_run(shop, monkeypatch):
    monkeypatch.chdir(shop)
    (shop / "shop").symlink_to(shop)  # some are written from the folder above
    examples = blocks(REFERENCE_TEXT, "python")
    assert len(examples) > 3
    for example in examples:
        exec(example, {"__name__": "__main__"})
