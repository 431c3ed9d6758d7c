"""The pages of the manual, and the commands that they describe."""

import re
from pathlib import Path

import click

from hopcat_core.cli import cli

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
HOW_TOS = sorted((ROOT / "docs/how-to").glob("*.md"))
REFERENCE = {path.stem: path for path in sorted((ROOT / "docs").glob("*.md")) if path != TUTORIAL}
ALL_PAGES = [README, TUTORIAL, *HOW_TOS, *REFERENCE.values()]

BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(pages):
    return "\n".join(page.read_text() for page in pages)


def blocks(text, *languages):
    return [block["text"] for block in BLOCK.finditer(text) if block["language"] in languages]


def code_spans(text):
    return re.findall(r"`([^`]+)`", BLOCK.sub("", text))


def commands(command=cli, words=()):
    """Each command with its words, such as `("catalog", "set")`."""
    yield words, command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), (*words, name))
