"""Guesses from their names which fields are credentials, and which are personal. No value is looked at."""

import re

from hopcat_core.catalog import Contract
from hopcat_core.models.generate import snake_case

_CREDENTIAL = (
    "pass(word|wd|phrase|code)(hash|salt)?|pwd?(hash)?|secret|credentials?|salt|totp|otp|cv[vc]2?|pin_(hash|number)"
    "|(api|access|private|secret|encryption|signing|license|session)_?key|(security|secret)_answer"
    "|(api|access|auth|refresh|session|reset|remember|bearer|csrf|oauth|confirmation|verification)_?token"
    "|(recovery|backup)_codes?"
)
_WHOLE_CREDENTIAL = "pass|pin|token|token_hash"
_ABOUT_ONE = (
    "_(id|at|on|date|time|count|type|policy|length|expiry|expires|changed|required|enabled|verified)$"
    "|^(has|is)_"
)
"""`password_changed_at` says something about a password, and is none."""
_PERSONAL = (
    "e_?mail|(tele|cell|mobile)?phone|mobile|fax|(first|last|middle|given|family|full|sur|maiden|nick|user)_?name"
    "|(contact|customer|employee|ship|recipient)_name|street|address[0-9]?|zip(code)?|post(al)?_?code"
    "|birth_?(date|day)?|dob|ssn|social_security|passport|iban|(card|account|tax|license)_(number|no)"
    "|credit_card|ip|gender|salary|photo|picture|avatar"
)
_OF_A_PERSON = "name|login|title|city"
"""Personal only in a table of people."""
_PEOPLE = "customer|client|user|employee|staff|person|people|member|patient|contact|student|guest|applicant"


def _has(words: str, name: str) -> bool:
    return bool(re.search(f"(^|_)({words})($|_)", name))


def credentials(contract: Contract) -> list[str]:
    """Only text and bytes count, and a number that is named as nothing else."""
    found = []
    for column in contract.layout.columns:
        name, kind = snake_case(column.name), column.type.kind
        is_named = bool(re.fullmatch(_WHOLE_CREDENTIAL, name)) or _has(_CREDENTIAL, name)
        fits = kind in ("text", "binary", "json", "uuid", "other") or bool(re.fullmatch("pin|cv[vc]2?", name))
        if is_named and fits and not re.search(_ABOUT_ONE, name):
            found.append(column.name)
    return found


def likely_personal(contract: Contract) -> list[str]:
    """Those that are not marked yet. Keys and references are left out, since an erasure keeps them."""
    layout, of_people = contract.layout, _has(f"({_PEOPLE})s?", snake_case(contract.name))
    known = {*contract.personal, *credentials(contract), *layout.primary_key}
    known.update(name for key in layout.foreign_keys for name in key.columns)
    found = []
    for column in (column for column in layout.columns if column.name not in known):
        name = snake_case(column.name)
        is_named = _has(_PERSONAL, name) or (of_people and bool(re.fullmatch(_OF_A_PERSON, name)))
        is_about = re.search(_ABOUT_ONE, name) and not _has("birth", name)
        if is_named and not is_about and column.type.kind != "boolean":
            found.append(column.name)
    return found
