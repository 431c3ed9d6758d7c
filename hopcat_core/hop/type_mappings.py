"""Data type mapping profiles: rules that give a source's fields another type, size or name."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from hopcat_core.base.layout import by_name
from hopcat_core.catalog.hop_types import HOP_TYPES, hop_size
from hopcat_core.catalog.record import InputOptions, RecordField
from hopcat_core.hop.node import Node

_CRITERIA = (
    "matchHopType", "matchSourceDataTypePattern", "matchFieldNamePattern",
    "matchLengthBelow", "matchLengthAbove",
)  # fmt: skip
_CONVERSION_TEXTS = (
    "conversionMask", "decimalSymbol", "groupingSymbol", "currencySymbol", "dateFormatLocale",
    "dateFormatTimeZone", "encoding", "roundingType", "storageType", "trimType",
)  # fmt: skip


def mapped(feed: Node, profiles: Sequence[Node], field: RecordField) -> RecordField:
    """A field after its type mappings.

    In each profile, the first rule that matches the physical field applies. The feed's overrides come
    last.
    """
    result = field
    for profile in profiles:
        if rule := next(
            (candidate for candidate in profile.each("rule") if _matches(candidate, field)), None
        ):
            result = _changed(result, rule, "targetLength", "targetPrecision")
    for override in feed.each("fieldTypeMappings/fieldTypeMapping"):
        named = override.text("sourceFieldName").casefold() == field.name.casefold()
        if named and not override.flag("disabled"):
            result = _changed(result, override, "length", "precision")
    return result if result.name == field.name else replace(result, source_stream_name=field.name)


def profiles_of(feed: Node, usual: Sequence[str], known: Mapping[str, Node]) -> list[Node]:
    """The profiles that a feed names, else the `usual` ones. As in Hop, an unknown name is skipped."""
    names = feed.texts("dataTypeMappingNames/dataTypeMappingName") or usual
    return [profile for name in names if (profile := by_name(name, known.items()))]


def _matches(rule: Node, field: RecordField) -> bool:
    length = hop_size(field.length)
    below, above = rule.size("matchLengthBelow"), rule.size("matchLengthAbove")
    return (
        rule.flag("enabled")
        and (rule.flag("matchLengthAbsent") or any(map(rule.raw, _CRITERIA)))
        and rule.matches_type(field.hop_type)
        and rule.matches("matchSourceDataTypePattern", field.source_data_type or "")
        and rule.matches("matchFieldNamePattern", field.name)
        and not (rule.flag("matchLengthAbsent") and length)
        and (below is None or (length is not None and length < below))
        and (above is None or (length is not None and length > above))
    )


def _changed(field: RecordField, node: Node, length: str, precision: str) -> RecordField:
    changes: dict[str, Any] = {"name": node.text("targetFieldName", field.name)}
    if (hop_type := node.hop_type("targetHopType")) not in (0, field.hop_type):
        changes |= {"hop_type": hop_type, "source_data_type": HOP_TYPES[hop_type]}
    for key, size in (("length", node.size(length)), ("precision", node.size(precision))):
        if size is not None:  # the native name may hold the old size
            changes |= {key: str(size), "source_data_type": HOP_TYPES[hop_type or field.hop_type]}
    if conversion := {key: text for key in _CONVERSION_TEXTS if (text := node.exact(f"conversion/{key}"))}:
        before = field.input_options and field.input_options.conversion
        changes["input_options"] = InputOptions(conversion=(before or {}) | conversion)
    return replace(field, **changes)
