"""Commands that messages suggest are run as printed, and must give the right warehouse."""

import re
import shlex

import pytest
from sources.helpers import login, stored
from support import write

VAULT = """
    hubs: {hub_c: {key: [id], sources: [c]}}
    satellites: {sat_c: {parent: hub_c, source: c}}
"""
CUSTOMERS = (
    "CREATE TABLE c (id integer PRIMARY KEY, email varchar(50), name varchar(9))",
    "INSERT INTO c VALUES (1, 'a@x', 'Ann'), (2, 'b@x', 'Bob')",
)


def start(home, hopcat, url, *discover, files=(), **group):
    group = {"data_vault": ["v.yaml"], **group}
    config = f"name: shop\ngroups: {{g: {group}}}\nconnections: {{crm: '{url}'}}"
    write(home, {"hopcat.yaml": config, "v.yaml": VAULT, **dict(files)})
    hopcat(home, "catalog", "discover", *(discover or ("--connection", "crm")))


def offered(text):
    """The commands in a message, each as arguments."""
    return [shlex.split(command) for command in re.findall(r"`hopcat ([^`]+)`", text)]


def satellite(home, columns):
    return stored(home, f"SELECT id, {columns} FROM sat_c JOIN hub_c USING (c_hk) WHERE id > 0")


@pytest.mark.parametrize(
    ("accept", "change"),
    [
        ("catalog refresh", "RENAME email TO e_mail"),
        ("catalog discover --connection crm", "RENAME email TO contact"),
        ("apply --fields", "RENAME email TO e_mail; ALTER TABLE c ALTER e_mail TYPE varchar(99)"),
    ],
)
def test_a_rename_stops_every_way_of_accepting_it(home, database, hopcat, accept, change):
    db = database("postgresql")
    db.sql(*CUSTOMERS)
    start(home, hopcat, db.url)
    hopcat(home, "update")
    db.sql(f"ALTER TABLE c {change}")
    hopcat(home, "harvest")
    before = hopcat(home, "catalog", "show", "c")
    rename, _ = offered(hopcat(home, *accept.split(), exits=1))
    assert hopcat(home, "catalog", "show", "c") == before
    hopcat(home, *rename)
    hopcat(home, "update")
    assert satellite(home, "email") == [(1, "a@x"), (2, "b@x")]
    assert hopcat(home, "gate", "--json")["findings"] == []


def test_a_column_that_was_really_replaced_is_accepted_on_request(home, database, hopcat):
    db = database("sqlite")
    db.sql(*CUSTOMERS)
    start(home, hopcat, db.url)
    db.sql("ALTER TABLE c DROP email", "ALTER TABLE c ADD phone text")
    message = hopcat(home, "catalog", "refresh", exits=1)
    assert "email=COLUMN" in message  # nothing suggests that it became phone
    hopcat(home, *offered(message)[-1])
    assert list(hopcat(home, "catalog", "read", "c", "--json")[0]) == ["id", "name", "phone"]


def test_a_like_name_is_asked_about_whatever_its_type(home, database, hopcat):
    db = database("sqlite")
    db.sql(*CUSTOMERS)
    start(home, hopcat, db.url)
    db.sql("ALTER TABLE c DROP email", "ALTER TABLE c ADD e_mail blob")
    assert "--rename email=e_mail" in hopcat(home, "catalog", "refresh", exits=1)


@pytest.mark.parametrize("earlier", [{}, {"in/1.csv": "id,total\n1,5\n"}])
def test_a_renamed_csv_column_keeps_its_field_and_type(home, hopcat, earlier):
    files = {**earlier, "in/2.csv": "id,total\n2,7\n"}
    start(home, hopcat, "sqlite:///none", "--csv", home / "in", "--name", "c", files=files)
    hopcat(home, "update")
    before = satellite(home, "total")
    write(home, {"in/2.csv": "id,sum\n2,7\n"})
    hopcat(home, *offered(hopcat(home, "catalog", "refresh", exits=1))[0])
    hopcat(home, "update")
    assert satellite(home, "total") == before


def test_rediscovery_does_not_take_a_forbidden_column_for_gone(home, database, hopcat):
    db = database("postgresql")
    db.sql(*CUSTOMERS)
    start(home, hopcat, db.url)
    with login(db, "SELECT (id, name) ON c") as url:
        write(home, {"hopcat.yaml": f"name: shop\nconnections: {{crm: '{url}'}}"})
        assert "email of public.c" in hopcat(home, "catalog", "discover", "--connection", "crm", exits=1)


def test_the_gate_says_where_a_new_column_would_go(home, database, hopcat):
    db = database("sqlite")
    db.sql(*CUSTOMERS, "CREATE TABLE other (id integer PRIMARY KEY, v text)")
    vault = """
        hubs: {hub_c: {key: [id], sources: [c, other]}}
        satellites:
          sat_c: {parent: hub_c, source: c}
          sat_names: {parent: hub_c, source: c, attributes: [name]}
          sat_other: {parent: hub_c, source: other, attributes: [v]}
        references: {ref_c: {key: [id], sources: [c]}}
    """
    business = """
        scd2: {history: {satellites: [sat_c]}}
        tables:
          everything: {sql: "SELECT * FROM sat_c"}
          names: {sql: "SELECT name FROM sat_c"}
    """
    start(home, hopcat, db.url, files={"v.yaml": vault, "b.yaml": business}, business_vault=["b.yaml"])
    hopcat(home, "update")
    db.sql("ALTER TABLE c ADD ssn text", "ALTER TABLE other ADD pin text")
    findings = {finding["field"]: finding for finding in hopcat(home, "gate", "--json")["findings"]}
    assert findings["pin"]["impact"] == []
    for command in findings["ssn"]["fix"].split(" && "):
        hopcat(home, *shlex.split(command)[1:])
    hopcat(home, "update")
    got_it = stored(
        home,
        "SELECT table_name FROM information_schema.columns "
        "WHERE column_name = 'ssn' AND table_name NOT LIKE 'hopcat%'",
    )
    foreseen = [(reach["name"],) for reach in findings["ssn"]["impact"] if "ssn" in reach["columns"]]
    assert sorted(foreseen) == got_it == [("everything",), ("history",), ("ref_c",), ("sat_c",)]


def test_a_mariadb_enum_needs_no_ddl(home, database, hopcat):
    db = database("mysql")
    db.sql("CREATE TABLE c (id int PRIMARY KEY, tier enum('a','b'), tags set('x'), doc json, born year)")
    files = {"b.yaml": "scd2: {history: {satellites: [sat_c]}}"}
    start(home, hopcat, db.url, files=files, business_vault=["b.yaml"])
    hopcat(home, "update")
    assert hopcat(home, "gate", "--target-databases", "--target-models", "--json")["findings"] == []


@pytest.mark.parametrize(
    ("dialect", "type_", "value", "expected"),
    [
        ("postgresql", "timestamp", "'12024-01-01'", "12024-01-01 00:00:00"),
        ("mysql", "time", "'100:00:00'", "100:00:00"),
        ("sqlite", "integer", "'n/a'", "n/a"),
    ],
)
def test_a_declared_conversion_is_no_drift(home, database, hopcat, dialect, type_, value, expected):
    db = database(dialect)
    db.sql(f"CREATE TABLE c (id integer PRIMARY KEY, v {type_})", f"INSERT INTO c VALUES (1, {value})")
    start(home, hopcat, db.url)
    hopcat(home, *offered(hopcat(home, "catalog", "read", "c", "--json", exits=1)["error"])[0])
    for accept in (("refresh",), ("discover", "--connection", "crm")):
        hopcat(home, "catalog", *accept)
        assert hopcat(home, "gate", "--json")["findings"] == []
    hopcat(home, "update")
    assert satellite(home, "v") == [(1, expected)]
    db.sql("DROP TABLE c", "CREATE TABLE c (id integer PRIMARY KEY, v decimal(5,2))")
    assert "FIELD_TYPE_CHANGED" in hopcat(home, "gate", exits=1)


@pytest.mark.parametrize(
    ("first", "later", "choice", "expected"),
    [
        ("1.25", "1234567890123456789.125", 0, "1234567890123456789.125"),
        ("7", "1.5", 1, "1.50"),
        ("1.25", '"1,250"', 0, "1.25"),
        ("7", '"1,250"', 1, "1250"),
        ("2024-01-31", "01-02-2024", 0, "2024-02-01"),
        ("2024-01-31 10:00", "1/2/24 3:04 PM", 1, "2024-01-02T15:04:00"),
        ("7", "007", 0, "007"),
    ],
)
def test_the_advice_on_a_bad_cell_reads_it(home, hopcat, first, later, choice, expected):
    start(home, hopcat, "sqlite:///none", "--csv", home / "c.csv", files={"c.csv": f"id,v\n1,{first}\n"})
    write(home, {"c.csv": f"id,v\n1,{later}\n"})
    hopcat(home, *offered(hopcat(home, "catalog", "read", "c", "--json", exits=1)["error"])[choice])
    assert str(hopcat(home, "catalog", "read", "c", "--json")[0]["v"]) == expected


@pytest.mark.parametrize(
    ("bad", "failing"),
    [
        (b"0,x,a", {"sat_c"}),
        (b"0,1,caf\xe9", {"hub_c", "sat_c", "sat_v"}),
        (b"0", {"hub_c", "sat_c", "sat_v"}),
    ],
)
def test_the_place_of_a_bad_row_does_not_matter(home, hopcat, bad, failing):
    vault = """
        hubs: {hub_c: {key: [id], sources: [c]}, hub_d: {key: [id], sources: [d]}}
        satellites:
          sat_c: {parent: hub_c, source: c, attributes: [n]}
          sat_v: {parent: hub_c, source: c, attributes: [v]}
    """
    files = {"v.yaml": vault, "c.csv": "id,n,v\n1,1,a\n", "d.csv": "id\n1\n"}
    start(home, hopcat, "sqlite:///none", "--csv", home / "c.csv", files=files)
    hopcat(home, "catalog", "discover", "--csv", home / "d.csv")
    rows = [b"%d,1,a" % number for number in range(1, 3000)]
    for place in (9, 10, 2900):
        (home / "c.csv").write_bytes(b"\n".join([b"id,n,v", *rows[:place], bad, *rows[place:]]))
        tables = hopcat(home, "update", "--json", exits=1)["tables"]
        assert {
            table["table"] for table in tables if table["status"] in ("FAILED", "SKIPPED", "HELD")
        } == failing
