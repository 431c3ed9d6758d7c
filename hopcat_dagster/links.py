"""Addresses of pages in Dagster's UI."""

import json
from collections.abc import Mapping
from urllib.parse import quote

import dagster as dg

from hopcat_core.base import markdown


def asset_page(key: dg.AssetKey) -> str:
    return f"/assets/{'/'.join(key.path)}"


def check_page(check: dg.AssetCheckKey) -> str:
    return f"{asset_page(check.asset_key)}?view=checks&checkDetail={check.name}"


def launchpad_page(job: str, op: str, config: Mapping[str, object]) -> str:
    """The job's launchpad with this config filled in. `/guess` finds the job in any code location.

    An empty config is given too. Else the launchpad would show the last one, which may confirm a delivery.
    """
    lines = "".join(f"      {line}\n" for line in config_lines(config))
    text = f"ops:\n  {op}:\n    config:\n{lines}" if config else "{}"
    return f"/guess/{job}/playground/setup?config={quote(text, safe='')}"


def config_lines(config: Mapping[str, object]) -> list[str]:
    """YAML, a line for each setting."""
    return [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in config.items()]


def link(text: str, target: dg.AssetKey | str) -> markdown.Markup:
    """A Markdown link to an asset's page, or to an address from this module."""
    address = target if isinstance(target, str) else asset_page(target)
    return markdown.Markup(f"[{markdown.escape(text)}]({address})")
