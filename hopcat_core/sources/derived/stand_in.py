"""Only Hop can run a pipeline, so `feeds` in hopcat.yaml names a file or function that gives its rows."""

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import by_name
from hopcat_core.catalog import Contract, InFiles, InFunction
from hopcat_core.catalog.locations import kind_of_file
from hopcat_core.project import Project


def file_contract(project: Project, contract: Contract) -> Contract | None:
    """The contract as that of the file that stands in for it, if one does."""
    feed = by_name(contract.name, project.config.feeds.items())
    if not (feed and feed.file):
        return None
    if feed.function:
        raise ProjectError(f"hopcat.yaml: the feed {contract.name} has both a file and a function. Keep one.")
    kind = kind_of_file(project.path(feed.file, contract.name).name) or "CSV"
    return replace(contract, location=InFiles(kind, single_file=feed.file))


def stand_in(project: Project, contract: Contract) -> Contract:
    """The contract as that of the file or the function that stands in for it."""
    if file := file_contract(project, contract):
        return file
    feed = by_name(contract.name, project.config.feeds.items())
    if not (feed and all(feed.function.partition(":"))):
        raise ProjectError(
            f"{contract.name} is a Hop pipeline. Say where its rows come from in hopcat.yaml: "
            f"`feeds: {{{contract.name}: {{file: rows.csv}}}}`, or `{{function: module:name}}`."
        )
    return replace(contract, location=InFunction(feed.function))
