"""Hash keys, as SQL that gives the same key on every engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.catalog.hop_types import HOP_TYPES, to_hop
from hopcat_core.models.vault import DIGEST_BYTES, PREFIX_END, Ghost, KeyFields, Recipe
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.values import Value, as_text, java_text

_ESCAPE = "\\"
_PLAIN_KINDS = ("integer", "decimal", "date", "uuid", "boolean")


class Part(NamedTuple):
    """One part of a key."""

    value: Value
    hop_type: str = ""
    """How Hop would hold it, where a contract says so."""
    length: int = 0
    """The length that the contract declares, where Hop's spelling depends on it."""
    is_hash: bool = False


def hop_type_of(part: Part) -> str:
    return part.hop_type or HOP_TYPES[to_hop(part.value.type)[0]]


def part_text(engine: Engine, recipe: Recipe, part: Part) -> str:
    """A part as text, before any trimming or casing."""
    sql, type_, label = part.value
    if recipe.style == "safe":
        return as_text(engine, part.value)
    hop_type = hop_type_of(part)
    if hop_type == "Number":
        return java_text(engine, sql if type_.kind == "float" else engine.cast(sql, types.DOUBLE))
    if hop_type == "Boolean":
        yes, no = ("true", "false") if part.length >= 3 else ("Y", "N")
        return f"CASE WHEN {sql} THEN '{yes}' WHEN NOT {sql} THEN '{no}' END"
    if hop_type in ("Date", "Timestamp") and type_.kind != "time" and not type_.zoned:
        text = f"replace({engine.timestamp_text(engine.cast(sql, types.TIMESTAMP))}, '-', '/')"
        return f"substr({text}, 1, 23)" if hop_type == "Date" else engine.concat(text, "'000'")
    if hop_type in ("Integer", "String", "JSON", "Internet Address"):
        return as_text(engine, part.value)
    raise LoadError(
        f"{label} is a key of type {type_}, which Hop spells by locale or time zone, so its hash cannot be "
        "reproduced. Map the field to a String or an Integer."
    )


def normal_text(engine: Engine, recipe: Recipe, part: Part, text: str = "") -> str:
    """A part after the recipe's trimming and casing."""
    text = text or part_text(engine, recipe, part)
    kind = part.value.type.kind
    if recipe.trim and kind == "text" and not part.is_hash:
        text = engine.trim(text)
    if recipe.casing == "none" or kind in ("integer", "date") or (part.is_hash and recipe.form == "string"):
        return text
    return f"{recipe.casing}({text})" if part.is_hash else engine.case(text, recipe.casing == "upper")


def key_columns(
    engine: Engine, recipe: Recipe, key: KeyFields, part_of: Callable[[str], Part]
) -> list[list[Part]]:
    """The parts of each column of a hub's key. With the prefix `crm`, the first part 7 becomes `crm:7`."""
    columns = [list(map(part_of, column)) for column in key]
    if key.prefix:
        first, *others = (part for column in columns for part in column)
        text = normal_text(engine, replace(recipe, casing="none"), first)
        if others:  # a key that lacks only its first part still belongs to its system
            has_key = " OR ".join(f"{part.value.sql} IS NOT NULL" for part in others)
            text = f"coalesce({text}, CASE WHEN {has_key} THEN {engine.literal(recipe.null)} END)"
        prefixed = engine.concat(engine.literal(key.prefix + PREFIX_END), text)
        columns[0][0] = Part(Value(prefixed, types.TEXT, first.value.label))
    return columns


def joined(engine: Engine, recipe: Recipe, parts: Sequence[Part]) -> str:
    """The text that is digested; NULL where there is no key."""
    if recipe.style == "hop":
        return _hop_join(engine, recipe, [_hop_piece(engine, recipe, part) for part in parts], engine.literal)
    texts = [normal_text(engine, recipe, part) for part in parts]
    text = texts[0]
    if len(parts) > 1:
        pieces = [_safe_piece(engine, recipe, *pair) for pair in zip(parts, texts, strict=True)]
        text = engine.concat_with(engine.literal(recipe.delimiter), pieces)
        if not any(part.is_hash for part in parts):
            text = (
                f"CASE WHEN {' OR '.join(f'{part.value.sql} IS NOT NULL' for part in parts)} THEN {text} END"
            )
    around = (
        recipe.prefix and engine.literal(recipe.prefix + recipe.delimiter),
        text,
        recipe.suffix and engine.literal(recipe.suffix),
    )
    return engine.concat(*filter(None, around))


def _safe_piece(engine: Engine, recipe: Recipe, part: Part, text: str) -> str:
    special = dict.fromkeys(_ESCAPE + recipe.delimiter + recipe.null)
    never_special = part.is_hash or part.value.type.kind in _PLAIN_KINDS
    for character in special:
        if not never_special or _in_plain_values(character):
            text = f"replace({text}, {engine.literal(character)}, {engine.literal(_ESCAPE + character)})"
    return text if part.is_hash else f"coalesce({text}, {engine.literal(recipe.null)})"


def _hop_piece(engine: Engine, recipe: Recipe, part: Part) -> str:
    """NULL for a part that Hop drops."""
    placeholder = cased(
        recipe, recipe.null.strip("".join(map(chr, range(33)))) if recipe.trim else recipe.null
    )
    text = part_text(engine, recipe, part)
    piece = f"nullif({normal_text(engine, recipe, part, text)}, '')"
    if not placeholder or part.is_hash:
        return piece
    return f"CASE WHEN coalesce({text}, '') = '' THEN {engine.literal(placeholder)} ELSE {piece} END"


def _hop_join(engine: Engine, recipe: Recipe, pieces: list[str], constant: Callable[[str], str]) -> str:
    if recipe.prefix:
        pieces = [constant(recipe.prefix), *pieces]
    text = f"concat_ws({constant(recipe.delimiter)}, {', '.join(pieces)})"
    return engine.concat(text, constant(recipe.suffix)) if recipe.suffix else f"nullif({text}, '')"


def cased(recipe: Recipe, text: str) -> str:
    return {"upper": text.upper(), "lower": text.lower(), "none": text}[recipe.casing]


def hash_key(engine: Engine, recipe: Recipe, parts: Sequence[Part]) -> str:
    """The key in its stored form; NULL where there is no key."""
    if recipe.style == "hop" and recipe.form == "binary" and any(part.is_hash for part in parts):
        digest = engine.digest(recipe.algorithm, _hop_binary_link(engine, recipe, parts), binary=True)
    else:
        digest = engine.digest(recipe.algorithm, joined(engine, recipe, parts))
    return stored_form(engine, recipe, digest)


def stored_form(engine: Engine, recipe: Recipe, digest: str) -> str:
    if recipe.form == "hex":
        return digest
    if recipe.form == "binary":
        return engine.unhex(digest)
    pairs = range(1, 2 * DIGEST_BYTES[recipe.algorithm], 2)
    return engine.let(
        digest,
        lambda hex_: engine.concat_with(
            "'-'", (f"CAST({engine.hex_byte(f'substr({hex_}, {at}, 2)')} AS VARCHAR)" for at in pairs)
        ),
    )


def _hop_binary_link(engine: Engine, recipe: Recipe, parts: Sequence[Part]) -> str:
    """Hop reads a binary hub key as Latin-1 text. That text may hold NUL, so it is built in hexadecimal."""
    spellings = engine.literal(
        "".join(cased(recipe, chr(byte)).encode().hex().ljust(4) for byte in range(256))
    )
    blank = "([01].|20)+"

    def spell(hex_: str) -> str:
        spelled_bytes = []
        for at in range(1, 2 * DIGEST_BYTES[recipe.algorithm], 2):
            spelled = f"rtrim(substr({spellings}, 4 * {engine.hex_byte(f'substr({hex_}, {at}, 2)')} + 1, 4))"
            spelled_bytes.append(f"CASE WHEN length({hex_}) > {at} THEN {spelled} ELSE '' END")
        return f"nullif({engine.concat(*spelled_bytes)}, '')"

    pieces = []
    for part in parts:
        if not part.is_hash:
            pieces.append(engine.hex(_hop_piece(engine, recipe, part), binary=False))
            continue
        hex_ = engine.hex(part.value.sql, binary=True)
        if recipe.trim:
            hex_ = f"regexp_replace(regexp_replace({hex_}, '^{blank}', ''), '{blank}$', '')"
        pieces.append(engine.let(hex_, spell))
    return engine.unhex(_hop_join(engine, recipe, pieces, lambda text: engine.literal(text.encode().hex())))


def composed(engine: Engine, recipe: Recipe, parts: Sequence[Part]) -> str:
    """The stored value of a key column that is made of several source fields."""
    uncased = replace(recipe, casing="none")
    if recipe.style == "safe":
        return joined(engine, replace(uncased, prefix="", suffix=""), parts)
    pieces = (
        f"coalesce({normal_text(engine, uncased, part)}, {engine.literal(recipe.null)})" for part in parts
    )
    delimiter = engine.literal(recipe.delimiter or "||")
    return engine.concat_with(delimiter, pieces)


def identity(engine: Engine, recipe: Recipe, values: Sequence[Value]) -> str:
    """Text that differs exactly when the parts do, after the recipe's trimming and casing."""
    if recipe.style == "hop":  # Hop does not tell empty text from NULL
        values = [
            value._replace(sql=f"nullif({value.sql}, '')") if value.type.kind == "text" else value
            for value in values
        ]
    null = "~" if "?" in recipe.null else "?"  # ASCII, which a warehouse in any encoding has
    plain = Recipe(casing=recipe.casing, trim=recipe.trim, delimiter=",", null=null)
    return f"coalesce({joined(engine, plain, [Part(value) for value in values])}, '{null}')"


def can_collide(recipe: Recipe, parts: Sequence[Part]) -> bool:
    """Whether different parts might hash alike. Free text might under any recipe: MD5 is broken."""
    if any(not part.is_hash and part.value.type.kind not in _PLAIN_KINDS for part in parts):
        return True
    if any(part.hop_type == "Number" for part in parts) or (recipe.form == "binary" and parts[0].is_hash):
        return True
    if len(parts) == 1 or (recipe.form == "hex" and all(part.is_hash for part in parts)):
        return False
    return not all(text and not any(map(_in_plain_values, text)) for text in (recipe.delimiter, recipe.null))


def _in_plain_values(character: str) -> bool:
    return character.isalnum() or character in "-."


def keeps_apart(recipe: Recipe, parts: Sequence[Part]) -> bool:
    """Whether keys that differ in the source stay different: nothing is trimmed, cased or confused."""
    return (recipe.style, recipe.casing, recipe.trim) == ("safe", "none", False) or not can_collide(
        recipe, parts
    )


def ghost_hash(engine: Engine, recipe: Recipe, configured: str, parts: Sequence[Part]) -> str:
    """A ghost row's key: the configured digits fitted to the digest's length, else the hash of `parts`."""
    if not configured:
        return hash_key(engine, recipe, parts)
    size = DIGEST_BYTES[recipe.algorithm]
    try:
        digest = bytes.fromhex(configured.removeprefix("0x")).ljust(size, b"\0")[:size]
    except ValueError:
        raise LoadError(f"The ghost row's hash key '{configured}' is not hexadecimal.") from None
    if recipe.form == "binary":
        return engine.unhex(engine.literal(digest.hex()))
    return engine.literal(digest.hex() if recipe.form == "hex" else "-".join(map(str, digest)))


def ghost_hub_hash(engine: Engine, recipe: Recipe, ghost: Ghost, width: int) -> str:
    return ghost_hash(
        engine, recipe, ghost.hub_hash, [Part(Value(engine.literal(ghost.key), types.TEXT))] * width
    )


def hash_part(engine: Engine, recipe: Recipe, sql: str) -> Part:
    """A hub's key as a part of a link's."""
    return Part(Value(sql, engine.storable(recipe.hash_type)), is_hash=True)
