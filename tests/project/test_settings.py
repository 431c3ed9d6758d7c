"""`hopcat.yaml`, variables and connection URLs."""

import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import project_with

from hopcat_core import open_project
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.project.connections import parse_url
from hopcat_core.project.variables import Variables


def test_the_environment_beats_dotenv_which_beats_the_project(home, monkeypatch):
    monkeypatch.setenv("A", "environment")
    settings = "name: x\nvariables: {A: project, B: project, C: '${B}/c'}"
    project = project_with(home, {"hopcat.yaml": settings, ".env": "A=dotenv\nB='dot${env}'", "sub/x": ""})
    assert project.variables.expand("${A} ${B} ${C} 100%%x%%") == "environment dot${env} dot${env}/c 100%%x%%"
    assert open_project(home / "sub").home == project.home


@settings(max_examples=50)
@given(st.text(st.characters(codec="utf-8"), min_size=6))
def test_any_password_survives_inside_a_url(password):
    variables = Variables(Path("/"), {"SERVER": "db:5433"})
    variables._literal["P"] = password
    found = parse_url("crm", "postgres://me:${P}@${SERVER}/crm?sslmode=require", variables, Path("/"))
    assert (found.dialect, found.user, found.password, found.host, found.port) == (
        "postgresql",
        "me",
        password,
        "db",
        5433,
    )


def test_connections_ignore_case_and_start_at_the_project(home):
    project = project_with(
        home,
        {"hopcat.yaml": "name: x\nconnections: {CRM: 'sqlite:///a b/crm.db', Warehouse: 'duckdb:////tmp/w'}"},
    )
    assert project.connection("crm").database == str(home / "a b/crm.db")
    assert project.connection("warehouse").database == "/tmp/w"
    assert project.connection("ops").database == str(home / "data/ops.sqlite")


def test_a_missing_driver_names_its_extra(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    project = project_with(home, {"hopcat.yaml": "name: x\nconnections: {crm: 'postgresql://127.0.0.1:1/x'}"})
    with pytest.raises(ProjectError, match=r"hopcat\[postgres\]"):
        project.connection("crm").connect()


BOMB = "name: x\na0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("groups: {}", "'name' is missing"),
        ("name: x\nconection: {}", r"hopcat.yaml:2: unknown key 'conection'. Did you mean 'connections'\?"),
        (
            "name: x\ngroups:\n  g:\n    gate: {hold: afected}",
            r":4: unknown value 'afected'. Did you mean 'affected'",
        ),
        ("name: x\nname: y", ":2: 'name' is given twice"),
        ("name: x\ngroups:\n\tg: {}", ":3: not valid YAML.*spaces, not tabs"),
        ("name: x\ngroups: {g: {preview_row_limit: ten}}", "expected a whole number"),
        ("name: {{ x }}", "in quotes"),
        (BOMB, "past the limit"),
        ("name: &a [*a]", "past the limit"),
        ("name: " + "[" * 50 + "]" * 50, "past the limit"),
        ("name: " + "[" * 100_000, "nesting depth|past the limit"),
        ("name: x\n" + "#" * 2**25, "larger than 32 MiB"),
    ],
    ids=lambda each: each[:30],
)
def test_bad_settings_are_refused_with_their_cause(home, text, message, memory_cap):
    (home / "hopcat.yaml").write_text(text)
    with pytest.raises(ProjectError, match=message):
        open_project(home)


def test_settings_as_people_type_them(home):
    text = "\ufeffName: 010\r\nGroups:\r\n  no: &g\r\n    data_vault: v.yaml\r\n"
    text += "    gate: {Hold: AFFECTED}\r\n    dimensional:\r\n  b: {<<: *g}\r\n"
    (home / "hopcat.yaml").write_bytes(text.encode())
    project = open_project(home)
    assert project.name == "010"
    assert project.group("NO")[1] == project.group("b")[1]
    assert (project.group("b")[1].data_vault, project.group("b")[1].gate.hold) == (["v.yaml"], "affected")


@pytest.mark.parametrize(
    "declared",
    [{"V0": "${V1}", "V1": "${V0}"}, {f"V{i}": f"${{V{i + 1}}}" * 9 for i in range(15)} | {"V15": "x"}],
    ids=["cycle", "bomb"],
)
def test_runaway_variables_are_refused(declared, memory_cap):
    with pytest.raises(ProjectError, match=r"without end|past the limit"):
        Variables(Path("/"), declared).expand("${V0}")


PIECES = st.lists(
    st.sampled_from(["${A}", "${B}", "${", "}", "%%A%%", *":/@?=[]%&9x\0", "://", "sqlite", "~x"]), max_size=9
).map("".join)


@settings(max_examples=500)
@given(PIECES, PIECES, PIECES, st.sampled_from(["", "sqlite:///", "postgresql://"]))
def test_any_url_parses_or_is_refused(a, b, url, scheme):
    with suppress(HopcatError):
        assert parse_url("c", scheme + url, Variables(Path("/"), {"A": a, "B": b}), Path("/")).name == "c"
