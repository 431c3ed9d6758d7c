"""`hopcat verify` as a check of each group's warehouse."""

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.report import Section
from hopcat_core.base.text import counted
from hopcat_dagster.graph import GroupAssets
from hopcat_dagster.links import link
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.resources import CatalogResource
from hopcat_dagster.results import table_value


def verify_check(group: GroupAssets) -> dg.AssetChecksDefinition:
    """The check that audits a group's warehouse. It reads every table in full, so no wave includes it."""

    def table(table_id: str) -> str:
        return link(table_id, group.keys[table_id]) if table_id in group.keys else table_id

    @dg.asset_check(
        asset=group.warehouse,
        name="verify",
        description="Passes when stored keys are unique, parents exist and history is in order.",
        additional_deps=[group.drift],  # in a run that also loads, it goes after the wave
        pool="hopcat",
    )
    def check(hopcat_catalog: CatalogResource) -> dg.AssetCheckResult:
        from hopcat_core.verify import verify

        with plain_errors():
            audit = verify(hopcat_catalog.models(group.models.name))
        headers = ("Table", "Problem", "Count", "Example", "What to do")
        findings = [
            (table(finding.table), finding.problem, finding.count, finding.example, finding.advice)
            for finding in audit.findings
        ]
        notes = [(table(note.table), note.text) for note in audit.notes]
        totals = f"{counted(len(audit.checked), 'table')} audited, {counted(len(findings), 'finding')}."
        return dg.AssetCheckResult(
            passed=audit.passed,
            description="\n\n".join((totals, *map(markdown.escape, audit.findings[:3]))),
            metadata={
                "findings": table_value(Section(headers=headers, rows=findings), "None."),
                "notes": table_value(Section(headers=("Table", "Note"), rows=notes), "None."),
            },
        )

    return check
