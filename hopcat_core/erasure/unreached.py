"""In words, what an erasure cannot reach."""

import shlex
from collections.abc import Iterator, Sequence

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.text import first_few
from hopcat_core.catalog.locations import DERIVED, in_words
from hopcat_core.catalog.stored import without_secrets
from hopcat_core.erasure.blanking import Target
from hopcat_core.lineage import Ref
from hopcat_core.models import Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.personal.owners import Owners
from hopcat_core.personal.ways import Ways


def fields_of(owners: Owners, hub: Hub) -> list[Ref]:
    """The hub's personal fields. It raises unless there are some, and it is clear which they are."""
    for key, names in owners.undecided(hub).items():
        contract, references = owners.marks.contracts[key], owners.references[key]
        keys = dict.fromkeys((*(owner.key.names for owner in references), contract.layout.primary_key))
        fields = [word for name in names for word in ("--field", name)]
        command = shlex.join(("hopcat", "catalog", "set", contract.name, *fields, "--personal"))
        theirs = [owner.key.names for owner in references if owner.hub == hub.id]
        choices = [
            f"`{shlex.join(word for name in key for word in ('--of', name))}`"
            for key in (*theirs, *(key for key in keys if key and key not in theirs))
        ]
        raise ProjectError(
            f"The rows of {contract.name} refer to {hub.name}, and nothing says whether that is whose "
            f"{', '.join(names)} they hold. Nothing was erased. Name the key of the one whose it is: "
            f"`{command}` with {' or '.join(choices)}."
        )
    if own := [field for field in owners.fields if any(owner.hub == hub.id for owner in owners.of(field))]:
        return own
    raise ProjectError(
        f"{hub.name} has no personal field, so there is nothing to erase. Mark each with "
        "`hopcat catalog set NAME --field FIELD --personal`."
    )


def stale_tables(ways: Ways, fields: Sequence[Ref], targets: Sequence[Target]) -> list[Table]:
    """The tables that equal their query, where it may now give other rows than the erasure leaves."""
    marks = ways.marks
    inexact = {target.place.table.id for target in targets if target.place.table and not target.is_exact}
    personal = set(marks.reached(fields))
    return [
        table
        for table in marks.tables.values()
        if table.queries and table.mirrors
        if table.id in inexact
        or any(edge.source in personal for edge in marks.lineage_of(table).inputs(Ref(table.id)))
    ]


def unreached(ways: Ways, hub: Hub, fields: Sequence[Ref], targets: Sequence[Target]) -> Iterator[str]:
    marks, owners = ways.marks, ways.owners

    def named(refs: Sequence[Ref]) -> str:
        names = {node.id: node.name for lineage in marks.lineages for node in lineage.nodes.values()}
        return first_few([f"{names[ref.node]}.{ref.column}" for ref in refs], 10)

    sources = (marks.contracts[key] for key in dict.fromkeys(field.node for field in fields))
    places = (f"{own.name} ({in_words(without_secrets(own).location) or own.kind})" for own in sources)
    yield f"The sources, with their old files: {', '.join(places)}."
    yield "Backups, replicas and logs of the database, git's history, and whatever others have copied."
    reached = [ref for ref in marks.reached(fields) if ref.node in marks.tables and ref.column]
    if kept := [ref for ref in reached if ref.column not in ways.erasable(ref.node, marks.tables[ref.node])]:
        yield f"Columns that identify, order or date rows, and so stay: {named(kept)}."
    inexact = [
        Ref(table.id, target.column)
        for target in targets
        if (table := target.place.table) and not target.is_exact and target.place.label == table.name
    ]
    if inexact:
        yield (
            f"Values that are worked out, or that others have too, in {named(inexact)}. Lineage cannot tell "
            f"whose those rows are, so they were compared by value. Give them the key of {hub.name}."
        )
    returning = [
        ref
        for ref in dict.fromkeys(
            Ref(target.place.node, target.column) for target in targets if not target.is_exact
        )
        if _is_read_anew(ways, hub, ref)
    ]
    if returning:
        yield (
            f"The next load brings the values back to {named(returning)}, which read a source without the "
            f"key of {hub.name}. Give them that key, and erase again."
        )
    strays = (target.place.label for target in targets if not (target.place.node or target.rows))
    if unexplained := list(dict.fromkeys(strays)):
        yield (
            f"Values that are worked out, or that others have too, in {first_few(unexplained, 10)}. No model "
            "has those tables any more. Drop them."
        )
    if external := [table.name for table in marks.tables.values() if not table.managed]:
        yield f"Tables that something else loads: {first_few(external, 10)}."
    if others := [
        field for field in owners.fields if not set(fields) & set(marks.origins(field.node)[field.column])
    ]:
        yield f"Personal fields that are not of {hub.name}: {named(others)}."


def _is_read_anew(ways: Ways, hub: Hub, column: Ref) -> bool:
    """Whether a column gets its values past the deliveries in which those of erased keys are NULL."""
    marks = ways.marks
    if table := marks.tables.get(column.node):
        return marks.reads_source_itself(table)
    contract = marks.contracts.get(column.node)
    is_made = contract is not None and contract.kind in ("QUERY", *DERIVED)
    return is_made and not ways.owners.of_column([column], hub.id)
