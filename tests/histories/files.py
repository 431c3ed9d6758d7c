"""The real side of a source that is a folder of CSV files."""

from datetime import datetime

from histories.sources import COLUMNS
from msgspec.structs import replace

from hopcat_core.definitions.discover import discover_source

SAMPLES = {"since": datetime(2024, 1, 1, 12), "sold": datetime(2024, 1, 1, 12), "gift": True}


def write_csv(path, columns, rows):
    lines = [columns, *(map(_cell, row.values()) for row in rows)]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{','.join(cells)}\n" for cells in lines))


def _cell(value):
    """Only quotes tell empty text from NULL."""
    return "" if value is None else f'"{value}"' if isinstance(value, str) else str(value).lower()


def discover_folder(project, source, settings, key):
    """The contract takes its types from a sample file, which then goes."""
    folder, columns = project.home / source.name, COLUMNS[source.name]
    sample = folder / f"{source.name}_202401010000.csv"
    write_csv(sample, columns, [{f: "x" if f in source.texts else SAMPLES.get(f, 1) for f in columns}])
    settings = replace(
        settings,
        name=source.name,
        path=str(folder),
        files="each" if source.file_by_file else "",
        as_of="yyyyMMddHHmm" if source.files == "dated" else "",
        reject_rows="100" if source.rejects else "",
    )
    discover_source(project, settings, key=key)
    sample.unlink()
