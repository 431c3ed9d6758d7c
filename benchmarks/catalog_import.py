"""Importing 5,000 tables of 20 fields, against a tenth of them and against the file writes alone."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hopcat_core import open_project
from hopcat_core.base.files import as_json
from hopcat_core.catalog import open_catalog
from hopcat_core.catalog.stored import record_of
from hopcat_core.definitions import OutputOptions
from hopcat_core.definitions.exchange import import_file


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(home: Path, tables: int) -> dict[str, float]:
    (home / "hopcat.yaml").write_text("name: large\n")
    rows = (f"t{t},field_{f},String,{10 + f},crm\n" for t in range(tables) for f in range(20))
    (path := home / "dictionary.csv").write_text(
        "record_name,field_name,field_type,field_length,connection\n" + "".join(rows)
    )
    project = open_project(home)
    times = {
        "import": seconds(lambda: import_file(project, path, OutputOptions())),
        "import again": seconds(lambda: import_file(project, path, OutputOptions())),
        "read": seconds(open_catalog(project).records),
    }
    records = list(map(record_of, open_catalog(project).records()))
    return times | {
        "plain writes": seconds(lambda: [(home / r.name).write_bytes(as_json(r)) for r in records]),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = measure(Path(one), 500), measure(Path(other), 5000)
    for step, taken in large.items():
        print(f"{step:13} {taken:6.2f} s  {taken / small[step]:5.1f}× a tenth of the tables")
    print(f"import: {large['import'] / large['plain writes']:.1f}× the plain writes")


if __name__ == "__main__":
    main()
