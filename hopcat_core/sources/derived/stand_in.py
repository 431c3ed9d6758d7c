"""Only Hop can run a pipeline, so `feeds` in hopcat.yaml names a file or function that gives its rows."""

import importlib.util
import sys
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.errors import HopcatError, ProjectError, SourceError
from hopcat_core.base.layout import by_name
from hopcat_core.catalog import Contract, InFiles
from hopcat_core.project import Project

if TYPE_CHECKING:
    import pyarrow as pa


def file_record(project: Project, contract: Contract) -> Contract | None:
    """The contract as that of the file that stands in for it, if one does."""
    feed = by_name(contract.name, project.config.feeds.items())
    if not (feed and feed.file):
        return None
    if feed.function:
        raise ProjectError(f"hopcat.yaml: the feed {contract.name} has both a file and a function. Keep one.")
    kind = "PARQUET" if project.path(feed.file, contract.name).suffix.lower() == ".parquet" else "CSV"
    return replace(contract, location=InFiles(kind, single_file=feed.file))


def function_rows(project: Project, contract: Contract) -> "pa.Table":
    from hopcat_core.sources.arrow import to_arrow

    feed = by_name(contract.name, project.config.feeds.items())
    module_name, _, name = (feed.function if feed else "").partition(":")
    if not (module_name and name):
        raise ProjectError(
            f"{contract.name} is a Hop pipeline. Say where its rows come from in hopcat.yaml: "
            f"`feeds: {{{contract.name}: {{file: rows.csv}}}}`, or `{{function: module:name}}`."
        )
    path = project.home.joinpath(*module_name.removesuffix(".py").split(".")).with_suffix(".py")
    sys.path.insert(0, str(project.home))
    try:
        # Run afresh, so that an edit counts and two projects may each have a module of that name.
        if (
            path.is_file()
            and (spec := importlib.util.spec_from_file_location(module_name, path))
            and spec.loader
        ):
            module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        rows = getattr(importlib.import_module(module_name), name)()
        columns = contract.layout.columns
        return to_arrow(
            rows, [c.physical for c in columns], [c.physical for c in columns if c.type.kind == "text"]
        )
    except HopcatError:
        raise
    except Exception as error:  # the user's code can raise anything
        raise SourceError(
            f"{contract.name}: {module_name}:{name} failed: {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(str(project.home))
