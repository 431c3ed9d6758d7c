"""The manual's examples run, and it leaves no command, option or key out."""

import re
import shlex
import textwrap
from pathlib import Path

import click
import msgspec
import pytest
from support import write

from hopcat_core.base.yamlfile import read_yaml
from hopcat_core.cli import cli
from hopcat_core.models.yaml import FILE_TYPES
from hopcat_core.project.config import ProjectConfig

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
MANUAL = "\n".join(PAGES.values())


def blocks(language, *pages):
    text = "\n".join(PAGES[page] for page in pages or PAGES)
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(command=cli, words=()):
    yield words, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*words, name))


def test_every_command_and_option_is_documented():
    missing = []
    for words, command in commands():
        row = next(
            (line for line in PAGES["commands"].splitlines() if f"`hopcat {' '.join(words[:1])}" in line), ""
        )
        missing += [words] * bool(words and not re.search(rf"\b{words[-1]}\b", row))
        for option in (each for each in command.params if isinstance(each, click.Option) and not each.hidden):
            names = (name.lstrip("-").removeprefix("no-") for name in option.opts)
            if not any(re.search(rf"[-`\] ]{name.replace('-', '[-_]')}\b", MANUAL) for name in names):
                missing.append((*words, option.opts[0]))
    assert not missing, " ".join(map(str, missing))


def test_every_key_is_documented():
    _, schemas = msgspec.json.schema_components([ProjectConfig, *FILE_TYPES.values()])
    keys = {key for schema in schemas.values() for key in schema.get("properties", ())}
    assert [key for key in sorted(keys) if not re.search(rf"\b{key}\b", MANUAL, re.IGNORECASE)] == []


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\(([\w./-]+)[#)]", text):
            assert (ROOT / ("" if name == "README" else "docs") / target).exists(), (name, target)


def test_command_lines_parse():
    lines = [
        shlex.split(each, comments=True)
        for block in blocks("sh|console")
        for each in re.findall(r"^(?:\$ )?hopcat (.*)", block.replace("\\\n", " "), re.MULTILINE)
    ]
    assert len(lines) > 10
    known = dict(commands())
    for words in lines:
        length = max(n for n in range(3) if tuple(words[:n]) in known)
        command = known[tuple(words[:length])]
        options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert length and {each for each in words if each.startswith("--")} <= options, words


def test_settings_examples_are_valid(tmp_path):
    examples = [each for each in blocks("yaml") if not each.startswith(("# models/", "type:"))]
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
    write(home, {each.split()[1]: each for each in blocks("yaml", "models")})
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
    examples = blocks("python")
    assert len(examples) > 3
    for example in examples:
        exec(example, {"__name__": "__main__"})
