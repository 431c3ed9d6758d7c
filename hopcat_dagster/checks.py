"""The project's status as the results of asset checks. Nothing here judges anything."""

from collections.abc import Iterable, Iterator, Sequence

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.status import Check, Issue, ProjectStatus, State, TableStatus, worst
from hopcat_dagster import launchpad
from hopcat_dagster.graph import (
    CONTENT_CHECK,
    FRESHNESS_CHECK,
    GATE_CHECK,
    QUALITY_CHECK,
    STATUS_CHECK,
    Graph,
)
from hopcat_dagster.links import check_page, link
from hopcat_dagster.results import MAX_ROWS, Metadata

NO_VERDICT: tuple[State, ...] = ("NEVER RUN", "NOT CHECKED", "NOT MEASURED")
_ERRORS: tuple[State, ...] = ("BROKEN", "FAILED", "BLOCKING", "HELD")
_TOLD = 5
_UNKNOWN = Check("NOT CHECKED", "The project no longer has this check. Reload the definitions.")


class Checks:
    def __init__(self, graph: Graph, status: ProjectStatus) -> None:
        self.graph, self.status = graph, status
        self._tables: dict[dg.AssetKey, list[TableStatus]] = {}
        """Two groups may load one table."""
        for name, group in graph.groups.items():
            known = status.groups[name].tables if name in status.groups else {}
            for key, table in group.tables.items():
                self._tables.setdefault(key, []).extend([known[table.id]] if table.id in known else [])

    def evaluation(self, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation:
        if key.name == STATUS_CHECK and (tables := self._tables[key.asset_key]):
            state = worst(table.state for table in tables)
            paragraphs = self._of_table(next(table for table in tables if table.state == state))
            metadata: Metadata = {}
        else:
            check = self._check(key) or self._missing(key.asset_key)
            untold = [issue.message for issue in check.issues[:_TOLD] if issue.message not in check.reason]
            state = check.state
            paragraphs = [*map(markdown.escape, (check.reason, *untold)), self.what_to_do(check.issues)]
            metadata = {"findings": self.findings(check.issues, "None.")}
            if commands := dict.fromkeys(fix.command for issue in check.issues for fix in issue.fixes):
                metadata["fix"] = dg.MetadataValue.md(markdown.code_block("\n".join(commands), "sh"))
        return dg.AssetCheckEvaluation(
            asset_key=key.asset_key,
            check_name=key.name,
            passed=state == "OK",
            severity=dg.AssetCheckSeverity.ERROR if state in _ERRORS else dg.AssetCheckSeverity.WARN,
            description="\n\n".join(filter(None, paragraphs)),
            metadata={"state": state, **metadata},
        )

    def _check(self, key: dg.AssetCheckKey) -> Check | None:
        if key.asset_key in self._tables:
            checks = [table.quality for table in self._tables[key.asset_key] if table.quality]
            state = worst(check.state for check in checks)
            return next((check for check in checks if check.state == state), None)
        contract = self.status.contracts.get(self.graph.contracts[key.asset_key].key)
        if contract is None:
            return None
        if key.name == CONTENT_CHECK:
            unseen = contract.source.state == "NEVER RUN"
            return contract.content or (contract.source if unseen else Check("OK", "No delivery is held."))
        return {
            GATE_CHECK: contract.schema,
            QUALITY_CHECK: contract.quality,
            FRESHNESS_CHECK: contract.freshness,
        }[key.name]

    def _missing(self, asset: dg.AssetKey) -> Check:
        """The verdict for a check that the status lacks, because the files changed after the graph was
        built."""
        group = self.status.groups.get(self.graph.owners[asset].models.name)
        return Check(group.state, group.reason) if group and group.state == "BROKEN" else _UNKNOWN

    def _of_table(self, table: TableStatus) -> list[str]:
        ways = launchpad.ways_named_in([table.cause], table.group) or launchpad.ways_out(table.fixes)
        paragraphs = [markdown.escape(f"{table.reason} {table.cause}"), self._ways(ways)]
        check = {"drift": GATE_CHECK, "quality": QUALITY_CHECK, "content": CONTENT_CHECK}.get(table.held_by)
        sources = {fix.source for fix in table.fixes if fix.source}
        for key, contract in self.graph.groups[table.group].contracts.items() if check and sources else ():
            if contract.name in sources:
                page = check_page(dg.AssetCheckKey(key, str(check)))
                paragraphs.append(link(f"All that is open in {contract.name}", page))
        return paragraphs

    def what_to_do(self, issues: Iterable[Issue]) -> str:
        """Markdown, with a link to a filled-in launchpad for each fix."""
        ways: list[launchpad.Way] = []
        fixes = []
        for issue in issues:
            named = launchpad.ways_named_in([issue.cause], issue.groups[0])
            ways += named
            fixes += [] if named else issue.fixes
        return self._ways([*launchpad.ways_out(fixes), *ways][:MAX_ROWS])

    def _ways(self, ways: Sequence[launchpad.Way]) -> str:
        return f"**What to do**\n\n{launchpad.as_markdown(ways, self.graph.slugs)}" if ways else ""

    def findings(self, issues: Sequence[Issue], empty: str) -> dg.MarkdownMetadataValue:
        """Issues as Markdown paragraphs. The UI's cell is too narrow for a table of sentences."""
        paragraphs = []
        for issue in issues[:MAX_ROWS]:
            text = " ".join(filter(None, (issue.message, issue.cause, issue.acknowledgement)))
            paragraphs.append(f"**{issue.label}** {markdown.escape(text)}")
            if issue.reaches:
                paragraphs.append(f"→ {', '.join(self._reached(issue))}")
        if len(issues) > MAX_ROWS:
            paragraphs.append(f"The first {MAX_ROWS} of {len(issues):,}.")
        return dg.MetadataValue.md("\n\n".join(paragraphs) or empty)

    def _reached(self, issue: Issue) -> Iterator[str]:
        for reach in issue.reaches:
            keys = (group.keys.get(reach.table) for group in self.graph.groups.values())
            key = next(filter(None, keys), None)
            yield link(str(reach), key) if key else markdown.escape(reach)


def as_result(evaluation: dg.AssetCheckEvaluation) -> dg.AssetCheckResult:
    """An evaluation as the result that a run yields for a check that it selected."""
    return dg.AssetCheckResult(
        asset_key=evaluation.asset_key,
        check_name=evaluation.check_name,
        passed=evaluation.passed,
        severity=evaluation.severity,
        description=evaluation.description,
        metadata=evaluation.metadata,
    )
