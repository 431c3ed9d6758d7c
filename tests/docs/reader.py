"""Follows a page of the manual as its reader would, and says where the page is wrong.

| On the page | The reader |
|---|---|
| a `console` block | types each `$` command into one shell, and compares what it prints |
| a block after "… as `FILE`:" | saves the block as that file |
| a block after "… to the end of `FILE`:" | adds the block to that file |
| a `diff` block after "… `FILE`:" | makes that change in the file |
| an `sh` block | leaves it alone: it installs something, starts a server or holds the reader's own values |

When a message has changed, this follows the pages in an empty folder, and writes what was printed into them.
Read the difference before you commit it. `EDW_URL` names an empty PostgreSQL database.

    cd tests && python -m docs.reader FOLDER ../docs/tutorial.md ../docs/how-to/*.md
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from docs.manual import BLOCK

# A command goes on past the end of its line inside double quotes, and after a backslash.
COMMAND = re.compile(r'^\$ (?P<typed>(?:"[^"]*"|\\\n|[^"\n])*)\n(?P<shown>(?:(?!\$ ).*\n)*)', re.MULTILINE)
PROMPT = "the command has ended"
HOME_ON_THE_PAGE = "/home/you"

# What differs between two readers. The pages' own dates are all in 2025, and are compared.
TIMES_AND_IDS = {
    r"\b20(?!25)\d\d-\d\d-\d\d \d\d:\d\d(:\d\d(\.\d+)?)?": "<now>",
    r"\b[0-9a-f]{8}(-[0-9a-f-]{27})?\b": "<id>",
    r"(?m)^(\w+ +(DV|BV|DM) .*?) +\d+\.\d+$": r"\1 <seconds>",
    r"(?m) +$": "",
}


@dataclass
class Answer:
    """What a command printed, beside what the page shows from the offset `start` on."""

    command: str
    start: int
    shown: str
    printed: str

    @property
    def is_as_shown(self):
        return without_times_and_ids(self.printed) == without_times_and_ids(self.shown)


def without_times_and_ids(text):
    for pattern, replacement in TIMES_AND_IDS.items():
        text = re.sub(pattern, replacement, text)
    return text


class Shell:
    """One bash, so that `cd`, `export` and `$?` work as they do in a terminal."""

    def __init__(self, process):
        self.process = process

    def type(self, command):
        self.process.stdin.write(f"(exit $last); {{ {command}\n}} </dev/null; last=$?; echo {PROMPT}\n")
        self.process.stdin.flush()
        printed = ""
        while not printed.endswith(f"{PROMPT}\n"):
            line = self.process.stdout.readline()
            assert line, f"The shell ended at `{command}`: {printed}"
            printed += line
        return printed.removesuffix(f"{PROMPT}\n")


def follow(page, folder, **variables):
    """The answer to each command of the page. `HOPCAT_TEST_INSTALLED` names another virtual environment."""
    environment = {**os.environ, **variables}
    programs = Path(sys.executable).parent
    if installed := environment.get("HOPCAT_TEST_INSTALLED"):
        programs = Path(installed, "bin")
        environment.pop("PYTHONPATH", None)
    environment["PATH"] = f"{programs}{os.pathsep}{os.defpath}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    answers = []
    with subprocess.Popen(["bash"], cwd=folder, env=environment, text=True, **pipes) as process:
        shell = Shell(process)
        for block in BLOCK.finditer(page.read_text()):
            if block["language"] == "console":
                assert not COMMAND.sub("", block["text"]), f"Not commands with their output:\n{block[0]}"
                for command in COMMAND.finditer(block["text"]):
                    printed = shell.type(command["typed"]).replace(str(folder), HOME_ON_THE_PAGE)
                    start = block.start("text") + command.start("shown")
                    answers.append(Answer(command["typed"], start, command["shown"], printed))
            elif block["language"] != "sh":
                edit(Path(shell.type("pwd").strip()), block)
    return answers


def edit(folder, block):
    lead = " ".join(block.string[: block.start()].split()[-12:])
    named = re.search(r"`([^`]+)`:$", lead)
    assert named, f"No file is named before the block: {lead}"
    path, text = folder / named[1], block["text"]
    if block["language"] == "diff":
        lines = text.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if not line.startswith("+"))
        after = "".join(line[1:] for line in lines if not line.startswith("-"))
        assert path.read_text().count(before) == 1, f"{path.name} must have these lines once:\n{before}"
        path.write_text(path.read_text().replace(before, after))
    elif lead.endswith(f"to the end of {named[0]}"):
        path.write_text(path.read_text() + text)
    else:
        assert lead.endswith(f"as {named[0]}"), f"What is to be done with the block? {lead}"
        path.write_text(text)


def correct(page, folder):
    text = page.read_text()
    for answer in reversed(follow(page, folder)):
        if not answer.is_as_shown:
            printed = re.sub(r"(?m) +$", "", answer.printed)
            text = text[: answer.start] + printed + text[answer.start + len(answer.shown) :]
    page.write_text(text)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        correct(Path(name), Path(sys.argv[1]).resolve())
