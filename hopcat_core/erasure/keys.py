"""From the keys that someone typed to their hash keys."""

from collections.abc import Sequence

from hopcat_core.base import personal, types
from hopcat_core.base.errors import HopcatError
from hopcat_core.base.files import user_name
from hopcat_core.base.text import first_few
from hopcat_core.erasure.blanking import staged_texts
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.vault import PREFIX_END
from hopcat_core.ops import now
from hopcat_core.ops.erasures import ErasedKey
from hopcat_core.warehouse.deliveries.erased import PLAIN, Finder
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.values import Value, as_text


def erased_keys(finder: Finder, hub: Hub, texts: Sequence[str]) -> list[ErasedKey]:
    """A key of several columns has commas between them. One that the warehouse lacks is refused: it is more
    likely mistyped, and would be erased for whoever gets it later."""
    engine, found = finder.engine, dict[str, set[tuple[str, str]]]()
    typed = staged_texts(engine, ["typed"], [(text,) for text in dict.fromkeys(texts)])

    def look(rows: str, key: Sequence[Value], hash_: str) -> None:
        plain = keys.hash_key(engine, PLAIN, [keys.Part(value) for value in key])
        wanted = f"{_spelled(engine, key)} IN (SELECT typed FROM {typed} AS k)"
        for text, *hashes in engine.rows(
            f"SELECT DISTINCT {_spelled(engine, key)}, {hash_}, {plain} FROM {rows} WHERE {wanted}"
        ):
            found.setdefault(text, set()).add((hashes[0], hashes[1]))

    if stored := finder.stored(hub):
        name, columns = stored
        by_name = {column.casefold(): value for column, value in columns.items()}
        key = [by_name[field.name.casefold()] for field in hub.key]
        look(name, key, as_text(engine, by_name[hub.hash_key.casefold()]))
    owners = finder.ways.owners.references
    for owner in (owner for own in list(owners.values()) for owner in own if owner.hub == hub.id):
        contract = finder.marks.contracts[owner.source]
        for copy, values in finder.copies(contract) if found.keys() < set(texts) else ():
            if values.keys() >= set(owner.key.names):  # it may wait in a delivery, or have been rejected
                key = Feed(contract, "", values).stored_key(engine, hub.rules.recipe, owner.key)
                look(copy.name, key, finder.hash(owner, values, hub.rules.recipe))
    names = [field.name for field in hub.key]
    if missing := [personal.shown(engine.literal(text), *names) for text in texts if text not in found]:
        prefixes = " or ".join(f"{prefix}{PREFIX_END}" for prefix in hub.prefixes.used)
        raise HopcatError(
            f"{hub.name} has no key {first_few(missing, 5)}, so nothing was erased. "
            f"Write each key as the hub has it in {','.join(names)}{prefixes and f', after {prefixes}'}."
        )
    if any(len({hash_ for hash_, _ in own}) > 1 for own in found.values()):
        raise HopcatError(f"A key that was given fits several rows of {hub.name}, so nothing was erased.")
    moment, user = now(), user_name()
    hashes = dict(pair for own in found.values() for pair in own)
    return [ErasedKey(hub.id, hash_, plain, user, moment) for hash_, plain in sorted(hashes.items()) if hash_]


def _spelled(engine: Engine, key: Sequence[Value]) -> str:
    texts = (f"coalesce({engine.cast(as_text(engine, value), types.TEXT)}, '')" for value in key)
    return engine.concat_with("','", texts)
