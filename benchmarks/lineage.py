"""CPU seconds for lineage and the site at 100 and at 1,000 tables: in process, then as a whole command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from hopcat_core import load_group, open_project
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import INTEGER, TEXT
from hopcat_core.catalog import Record, open_catalog, with_layout
from hopcat_core.catalog.record import DvSource, PhysicalTable
from hopcat_core.exports.site import site
from hopcat_core.lineage import build_lineage

FIELDS = [f"field_{i}" for i in range(18)]


def write_project(home: Path, tables: int) -> None:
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
    project = open_project(home)
    layout = Layout(
        (Column("id", INTEGER), Column("owner", INTEGER), *(Column(each, TEXT) for each in FIELDS))
    )
    records = (
        Record(
            namespace=project.namespace("sources"),
            name=name,
            type="DV_SOURCE",
            dv_source=DvSource(),
            physical_table=PhysicalTable(database_meta_name="crm", table_name=name),
        )
        for name in names
    )
    open_catalog(project).put(with_layout(record, layout) for record in records)


def seconds(tables: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), tables)
        models = load_group(open_project(folder))
        assert len(models.tables) == tables
        marks = [time.process_time()]
        lineage = build_lineage(models)
        marks.append(time.process_time())
        for key in models.sources:
            for field in FIELDS:
                lineage.impact(key, field)
        marks.append(time.process_time())
        site(models)
        marks.append(time.process_time())
        command = [Path(sys.executable).with_name("hopcat"), "-C", folder, "export", "site"]
        before = os.times()
        subprocess.run(command, check=True, capture_output=True)
        whole = sum(os.times()[2:4]) - sum(before[2:4])
    parts = {
        name: marks[i + 1] - marks[i] for i, name in enumerate(("graph", "impact of each field", "site"))
    }
    return parts | {"hopcat export site": whole}


def main() -> None:
    seconds(10)  # pays for the imports
    rounds = [(seconds(100), seconds(1000)) for _ in range(3)]
    for name in rounds[0][0]:
        small, large = (statistics.median(each[name] for each in side) for side in zip(*rounds, strict=True))
        print(f"{name:22} {small:5.3f} s → {large:5.3f} s   {large / small:4.1f}×")


if __name__ == "__main__":
    main()
