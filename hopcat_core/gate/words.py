"""Findings as sentences, for people who do not know the gate's codes."""

from hopcat_core.gate.findings import Finding

_HAPPENED = {
    "FIELD_ADDED": "{} is new in the source",
    "FIELD_REMOVED": "{} is gone from the source",
    "MAPPING_BROKEN": "{} is gone from the source",
    "FIELD_TYPE_CHANGED": "The type of {} has changed",
    "PRIMARY_KEY_CHANGED": "The primary key of {} has changed",
    "FOREIGN_KEY_ADDED": "{} has a new foreign key",
    "FOREIGN_KEY_CHANGED": "The foreign key on {} has changed",
    "FOREIGN_KEY_REMOVED": "The foreign key on {} is gone",
    "MODEL_ATTRIBUTE_NARROWER": "A model is too narrow for {}",
    "TARGET_DDL_REQUIRED": "The warehouse needs DDL for {}",
}
_UNAVAILABLE = {
    "gone": "{} is gone",
    "forbidden": "The login may not read {}",
    "unreachable": "The server of {} does not answer",
    "filtered": "A row policy hides rows of {} from the login",
}


def what_changed(finding: Finding) -> str:
    """A sentence that leaves out a source's own error text, which may quote the data."""
    if finding.cause:
        return _UNAVAILABLE.get(finding.cause, "{} cannot be read").format(finding.subject) + "."
    detail = finding.detail.rstrip(".")
    if finding.kind in _HAPPENED:
        happened = _HAPPENED[finding.kind].format(finding.subject or "the group")
    else:
        happened = ": ".join(filter(None, (finding.subject, finding.kind.replace("_", " ").lower())))
    if finding.baseline:
        happened += f" since the version {finding.baseline}"
    return f"{happened} ({detail})." if detail else f"{happened}."


def reaching(finding: Finding) -> str:
    """A new field reaches its tables only once it is accepted."""
    return "would reach" if finding.kind == "FIELD_ADDED" else "reaches"


def what_to_do(finding: Finding) -> str:
    return f"{finding.advice or 'To go on:'} `{finding.fix}`" if finding.fix else finding.advice


def explained(*findings: Finding) -> str:
    """Findings that share a fix, with the sources' own error text."""
    causes = dict.fromkeys(finding.detail for finding in findings if finding.cause)
    return " ".join(filter(None, (*map(what_changed, findings), *causes, what_to_do(findings[0]))))


def see_first(subject: str, advice: str) -> str:
    return f"See {subject} first, which this accepts too. {advice}".strip()


def may_read(group: str) -> str:
    return f"The group '{group}' cannot be opened, so what it reads is not known."
