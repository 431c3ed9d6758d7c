"""Quality rules, from Hop's JSON and from YAML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any, Literal

import msgspec

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import digest
from hopcat_core.base.layout import by_name
from hopcat_core.base.names import choice, flag
from hopcat_core.catalog import QualityBinding
from hopcat_core.project import Project
from hopcat_core.project.quality import QualitySettings, RuleSpec

SEVERITIES = ("BLOCKING", "WARNING", "INFO")
_BOUND = {
    "MIN_ROW_COUNT": "min", "MAX_ROW_COUNT": "max", "NULL_RATIO_MAX": "maxRatio",
    "MIN_DISTINCT": "min", "MAX_DISTINCT": "max", "MIN_LENGTH": "min", "MAX_LENGTH": "max",
}  # fmt: skip
_TYPES = (*_BOUND, "NOT_NULL", "NOT_EMPTY_STRING", "ALLOWED_VALUES", "RANGE", "REGEX", "SQL_ASSERTION")
_WHOLE_TABLE = ("MIN_ROW_COUNT", "MAX_ROW_COUNT", "SQL_ASSERTION")
_EXPECTATIONS = ("ZERO_ROWS", "ONE_ROW_TRUE", "SCALAR_EQ")
_YAML_BOUNDS = {
    "min_rows": "MIN_ROW_COUNT", "max_rows": "MAX_ROW_COUNT", "max_null_ratio": "NULL_RATIO_MAX",
    "min_distinct": "MIN_DISTINCT", "max_distinct": "MAX_DISTINCT",
    "min_length": "MIN_LENGTH", "max_length": "MAX_LENGTH",
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    name: str
    type: str
    severity: str = "BLOCKING"
    field: str = ""
    bound: Decimal = Decimal(0)
    """The limit of a MIN_ or MAX_ rule."""
    low: str = ""
    high: str = ""
    """The ends of a RANGE. The column's type says how to read them."""
    values: tuple[str, ...] = ()
    pattern: str = ""
    partial: bool = False
    case_sensitive: bool = True
    null_allowed: bool = True
    sql: str = ""
    expect: str = "ZERO_ROWS"
    expect_value: str = ""
    timeout: float = 60

    @property
    def fingerprint(self) -> str:
        """Changes with anything in the rule, so that history tells a measured rule from an edited one."""
        return digest(self)


class _HopRule(msgspec.Struct, rename="camel"):
    type: str
    id: str | None = None
    name: str | None = None
    severity: str | None = None
    field_name: str | None = None
    enabled: bool | Literal["Y", "N"] | None = True
    parameters: dict[str, str | int | float | bool | None] | None = None


def number(text: str, where: str) -> Decimal:
    try:
        value = Decimal(text)
        if value.is_finite() and abs(value.adjusted()) < 100:
            return value
    except InvalidOperation:
        pass
    raise ProjectError(f"{where}: '{text}' is not a number of fewer than 100 digits.")


def _from_hop(document: Any, where: str) -> Rule | None:
    """A rule from Hop's JSON; None if it is switched off."""
    try:
        given = msgspec.convert(document, _HopRule)
    except msgspec.ValidationError as error:
        raise ProjectError(f"{where}: not a quality rule: {error}.") from None
    if given.enabled in (False, "N"):
        return None
    where = f"{where}, rule '{given.id or given.name or given.type}'"
    settings = {
        key: str(value)
        for key, value in (given.parameters or {}).items()
        if value is not None and value != ""
    }
    type_ = choice("rule type", given.type, _TYPES, where)

    if type_ == "MIN_ROW_COUNT":
        settings.setdefault("min", "1")
    needed = _BOUND | {"ALLOWED_VALUES": "values", "REGEX": "pattern", "SQL_ASSERTION": "sql"}
    if type_ in needed and needed[type_] not in settings:
        raise ProjectError(f"{where} needs the parameter '{needed[type_]}'.")
    if type_ == "RANGE" and not settings.keys() & {"min", "max"}:
        raise ProjectError(f"{where} needs the parameter 'min' or 'max'.")
    mode = choice("matchMode", settings.get("matchMode", "FULL"), ("FULL", "FIND", "PARTIAL"), where)
    return Rule(
        id=given.id or given.name or type_.lower(),
        name=given.name or given.id or type_.lower(),
        type=type_,
        severity=choice("severity", given.severity or "BLOCKING", SEVERITIES, where),
        field="" if type_ in _WHOLE_TABLE else (given.field_name or "").strip(),
        bound=number(settings[_BOUND[type_]], where) if type_ in _BOUND else Decimal(0),
        low=settings.get("min", ""),
        high=settings.get("max", ""),
        values=tuple(filter(None, map(str.strip, re.split("[,;|]", settings.get("values", ""))))),
        pattern=settings.get("pattern", ""),
        partial=mode != "FULL",
        case_sensitive=flag("caseSensitive", settings.get("caseSensitive", "true"), where),
        null_allowed=flag("nullAllowed", settings.get("nullAllowed", "true"), where),
        sql=settings.get("sql", ""),
        expect=choice("expect", settings.get("expect", "ZERO_ROWS"), _EXPECTATIONS, where),
        expect_value=settings.get("expectValue", ""),
        timeout=float(number(settings.get("queryTimeoutSeconds", "60"), where)),
    )


def _from_yaml(spec: RuleSpec, where: str) -> Iterator[Rule]:
    """The entry's own rules, before `column` is applied."""

    def rule(key: str, type_: str, **settings: Any) -> Rule:
        return Rule(id=key, name=spec.name or key, type=type_, null_allowed=spec.allow_null, **settings)

    for key, type_ in _YAML_BOUNDS.items():
        if (bound := getattr(spec, key)) is not None:
            yield rule(key, type_, bound=number(str(bound), where))
    yield from (rule("not_null", "NOT_NULL", field=column) for column in spec.not_null)
    yield from (rule("not_empty", "NOT_EMPTY_STRING", field=column) for column in spec.not_empty)
    if spec.values:
        yield rule("values", "ALLOWED_VALUES", values=tuple(spec.values))
    if spec.min or spec.max:
        yield rule("range", "RANGE", low=spec.min or "", high=spec.max or "")
    if spec.pattern is not None:
        partial = spec.match == "partial"
        yield rule(
            "pattern", "REGEX", pattern=spec.pattern, partial=partial, case_sensitive=spec.case_sensitive
        )
    if spec.sql:
        expect = "ONE_ROW_TRUE" if spec.expect == "true" else "ZERO_ROWS"
        if spec.equals is not None:
            expect = "SCALAR_EQ"
        yield rule(
            "sql",
            "SQL_ASSERTION",
            sql=spec.sql,
            expect=expect,
            expect_value=spec.equals or "",
            timeout=spec.timeout,
        )


class RuleBook:
    """The rule sets that a group can name: its own, then those in Hop's metadata."""

    def __init__(self, project: Project, settings: QualitySettings) -> None:
        self._project, self._own = project, settings.rule_sets
        self._sets: dict[str, list[Rule]] = {}
        self._opening: list[str] = []

    @cached_property
    def _hop_sets(self) -> dict[str, dict[str, Any]]:
        from hopcat_core.hop.metadata import read_metadata

        return read_metadata(self._project, "data-quality-rule-set")

    def _hop_set(self, name: str, where: str) -> list[Any]:
        if (found := by_name(name, self._hop_sets.items())) is None:
            raise ProjectError(f"{where}: {unknown('rule set', name, [*self._own, *self._hop_sets])}")
        rules = found.get("rule") or []
        return rules if isinstance(rules, list) else [rules]

    def rule_set(self, name: str, where: str) -> list[Rule]:
        if name in self._opening:
            raise ProjectError(f"These rule sets use each other: {' → '.join((*self._opening, name))}.")
        if name not in self._sets:
            self._opening.append(name)
            if (specs := by_name(name, self._own.items())) is not None:
                self._sets[name] = self.written(specs, f"The rule set '{name}'")
            else:
                rules = (
                    _from_hop(document, f"The rule set '{name}'") for document in self._hop_set(name, where)
                )
                self._sets[name] = list(filter(None, rules))
            self._opening.pop()
        return self._sets[name]

    def written(self, specs: list[RuleSpec], where: str) -> list[Rule]:
        """The rules of YAML entries. `column` goes to each rule that needs a field and names none."""
        found: list[Rule] = []
        for spec in specs:
            rules = [
                *_from_yaml(spec, where),
                *(used for name in spec.use for used in self.rule_set(name, where)),
            ]
            if not rules and not spec.use:
                raise ProjectError(f"{where}: an entry names no check. Add one, such as `not_null: [id]`.")
            for rule in rules:
                rule = replace(rule, severity=(spec.severity or rule.severity).upper())
                fields = spec.column if lacks_field(rule) and spec.column else [rule.field]
                found += [replace(rule, field=column) for column in fields]
        return list(dict.fromkeys(found))

    def bound(self, binding: QualityBinding, where: str) -> list[Rule]:
        """A binding's rules: its inline rule, else the one that it names in a set, else the whole set."""
        set_name, wanted = binding.rule_set_name or "", binding.rule_id
        if not binding.enabled:
            return []
        if binding.inline_rule:
            rules = list(filter(None, [_from_hop(binding.inline_rule, where)]))
        else:
            rules = self.rule_set(set_name, where)
        if wanted and not binding.inline_rule:
            own = by_name(set_name, self._own.items()) is not None
            written = [] if own else self._hop_set(set_name, where)
            known = [*(rule.id for rule in rules), *(rule.name for rule in rules)]
            # A binding may name a rule that is switched off, which `rules` lacks.
            known += [document.get(key) or "" for document in written for key in ("id", "name")]
            if wanted not in known:
                raise ProjectError(f"{where}, rule set '{set_name}': {unknown('rule', wanted, known)}")
            with_id = [rule for rule in rules if rule.id == wanted]
            rules = with_id or [rule for rule in rules if rule.name == wanted]
        return [
            replace(
                rule,
                severity=choice("severity", binding.severity_override or rule.severity, SEVERITIES, where),
                field="" if rule.type in _WHOLE_TABLE else binding.field_name_override or rule.field,
            )
            for rule in rules
        ]


def lacks_field(rule: Rule) -> bool:
    return not rule.field and rule.type not in _WHOLE_TABLE
