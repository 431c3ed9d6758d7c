"""Each command on a project of 100 and of 1,000 tables, and Dagster's definitions against importing it."""

import statistics
import sys

import yaml

from benchmarks.measure import HOPCAT, folder, sql, timed

FIELDS = [f"field_{i}" for i in range(18)]


def write_project(home, tables):
    """Each source gives a hub, a link to the first, a satellite, a dimension and a fact."""
    names = [f"thing_{i}" for i in range(tables // 5)]
    fact = (
        "with latest as (select * from sat_{0} qualify row_number() over (partition by {0}_hk order by "
        "load_date desc) = 1) select h.id, length(s.field_0) as size "
        "from hub_{0} h join latest s using ({0}_hk)"
    )
    documents = {
        "hopcat": {
            "name": "large",
            "connections": {"crm": "sqlite:///crm.sqlite"},
            "groups": {"all": {"data_vault": ["vault.yaml"], "dimensional": ["marts.yaml"]}},
        },
        "vault": {
            "hubs": {f"hub_{n}": {"key": ["id"], "sources": [n]} for n in names},
            "links": {
                f"lnk_{n}": {
                    "hubs": [f"hub_{n}", {"owner": "hub_thing_0"}],
                    "sources": {n: {"owner": ["owner"]}},
                }
                for n in names
            },
            "satellites": {f"sat_{n}": {"parent": f"hub_{n}", "source": n} for n in names},
        },
        "marts": {
            "dimensions": {
                f"d_{n}": {
                    "sql": f"select * from hub_{n} join sat_{n} using ({n}_hk)",
                    "key": ["id"],
                    "attributes": FIELDS,
                }
                for n in names
            },
            "facts": {
                f"f_{n}": {
                    "sql": fact.format(n),
                    "dimensions": sorted({f"d_{n}", "d_thing_0"}),
                    "measures": ["size"],
                }
                for n in names
            },
        },
    }
    for name, document in documents.items():
        (home / f"{name}.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    columns = ", ".join(("id integer PRIMARY KEY", "owner integer", *(f"{each} text" for each in FIELDS)))
    statements = (
        (f"CREATE TABLE {n} ({columns})", f"INSERT INTO {n} (id, owner) VALUES (1, 1)") for n in names
    )
    sql(f"sqlite:///{home}/crm.sqlite", "BEGIN", *(each for pair in statements for each in pair), "COMMIT")


DEFINITIONS = """
import sys, dagster
from hopcat_dagster import build_definitions
build_definitions(sys.argv[1]).get_repository_def().load_all_definitions()
"""
COMMANDS = (
    "catalog discover --connection crm", "model check", "harvest", "gate", "lineage thing_1.field_0",
    "plan", "update", "update", "plan", "run", "status", "export site", "export openlineage", "export drawio",
)  # fmt: skip


def seconds(tables):
    with folder() as home:
        write_project(home, tables)
        found = [timed(HOPCAT, "-C", home, *each.split()).seconds for each in COMMANDS]
        compared = [(HOPCAT, "-C", home, "plan"), (HOPCAT, "-C", home, "gate")]
        compared += [(sys.executable, "-c", script, home) for script in (DEFINITIONS, "import dagster")]
        turns = [[timed(*command).seconds for command in compared] for _ in range(7)]
        return [*found, *map(statistics.median, zip(*turns, strict=True))]


def main():
    few, many = seconds(100), seconds(1000)
    for name, small, large in zip(COMMANDS, few, many, strict=False):
        print(f"{name:34} {small:6.2f} s → {large:6.2f} s  {large / small:4.1f}x")
    plan, gate, large, importing = many[len(COMMANDS) :]
    print(f"A plan with nothing to change takes {plan / gate:.2f}x the gate ({gate:.2f} s).")
    print(
        f"The definitions of 1,000 tables take {large / importing:.2f}x `import dagster` ({importing:.2f} s)."
    )


if __name__ == "__main__":
    main()
