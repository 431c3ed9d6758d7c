"""In words, what an erasure cannot reach, and what it takes besides."""

import shlex
from collections.abc import Container, Iterator, Sequence

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.text import counted, first_few
from hopcat_core.catalog.locations import in_words
from hopcat_core.catalog.stored import without_secrets
from hopcat_core.erasure.blanking import Blanking, Target
from hopcat_core.lineage import Ref
from hopcat_core.models import Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.personal import rereading
from hopcat_core.personal.owners import Owner, Owners
from hopcat_core.personal.ways import Ways

_NUMBERS = ("integer", "decimal", "float")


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
        for field in (field for field in own if owners.better_key(field, hub)):
            name = owners.marks.contracts[field.node].name
            options = (word for key in owners.better_key(field, hub) for word in ("--key", key))
            raise ProjectError(
                f"{field.column} is in the key of {name}, so it would stay in every table. Nothing was "
                f"erased. Run `{shlex.join(('hopcat', 'catalog', 'set', name, *options))}`, and erase again."
            )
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


def in_keyless_rows(blankings: Sequence[Blanking]) -> Iterator[str]:
    if labels := list(dict.fromkeys(label for own in blankings for label in own.keyless_places())):
        yield (
            f"Rows without a readable key, in {first_few(labels, 10)}. Only a value that no other key has is "
            "erased there. A row that is not rejected gets it back when it is read again. Mend those rows in "
            "the source."
        )


def changing_hands(blankings: Sequence[Blanking]) -> Iterator[str]:
    """Warnings for what was an erased key's at one time, and another key's at another."""
    for blanking in blankings:
        tables: dict[tuple[str, Owner], list[str]] = {}
        for target in blanking.targets:
            if table := target.place.table:
                for hub, owner in target.belongings:
                    tables.setdefault((hub.id, owner), []).append(f"{table.name}.{target.column}")
        for (id_, owner), names in tables.items():
            hub = blanking.finder.ways.owners.hubs[id_]
            if shared := blanking.finder.count_shared(hub, owner):
                yield (
                    f"{counted(shared, 'key')} of {hub.name} went with another {', '.join(owner.key.names)} "
                    f"too. Nothing tells whose each version is in {first_few(list(dict.fromkeys(names)), 10)}"
                    ", so all are erased. `hopcat update --full-read` brings the other's current values back."
                )


def emptied_measures(ways: Ways, targets: Sequence[Target], changed: Container[str]) -> Iterator[str]:
    """`changed` has the labels of the places with rows to erase."""
    names = [
        f"{table.name}.{target.column}"
        for target in targets
        if (table := target.place.table) and target.place.label == table.name and table.name in changed
        for column in ways.marks.modelled(table)
        if column.name == target.column
        if column.role == "measure" or (not target.is_copy and target.value.type.kind in _NUMBERS)
    ]
    if names:
        yield (
            f"The totals of {first_few(list(dict.fromkeys(names)), 10)} change. A number that is made from a "
            "personal field is erased with it."
        )


def refused_from_now(ways: Ways, hub: Hub) -> Iterator[str]:
    """A warning for the columns into which a load would bring the values back."""
    marks = ways.marks
    rereads = [
        *((table.name, rereading.of_table(ways, table, hub.id)) for table in marks.tables.values()),
        *((own.name, rereading.of_source(ways, key, hub.id)) for key, own in list(marks.contracts.items())),
    ]
    if names := [f"{name}.{column}" for name, columns in rereads for column in rereading.untold(columns)]:
        yield (
            f"Loads that read {first_few(names, 10)} are refused from now on, since they would bring the "
            f"values back from a source. Give those queries the key of {hub.name}."
        )
