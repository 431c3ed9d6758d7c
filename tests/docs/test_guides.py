"""The tutorial and every how-to do what they show, when they are followed from the page."""

import pytest
from docs.manual import HOW_TOS, TUTORIAL
from docs.reader import follow, without_times_and_ids


def assert_as_shown(answers):
    assert answers
    for answer in answers:
        assert without_times_and_ids(answer.printed) == without_times_and_ids(answer.shown), answer.command


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reader").resolve()


@pytest.fixture(scope="module")
def tutorial(folder):
    """Leaves the project `shop` in the folder, of which each how-to makes a copy."""
    return follow(TUTORIAL, folder)


@pytest.mark.slow
def test_the_tutorial(tutorial):
    assert_as_shown(tutorial)


@pytest.mark.slow
@pytest.mark.parametrize("page", HOW_TOS, ids=lambda page: page.stem)
def test_a_how_to(page, folder, tutorial, database):
    variables = {"EDW_URL": database("postgresql").url} if "export EDW_URL=" in page.read_text() else {}
    assert_as_shown(follow(page, folder, **variables))


PAGE = """\
Save this as `towns.txt`:

```text
Oslo
```

Add this to the end of `towns.txt`:

```text
Rome
```

Change `towns.txt`:

```diff
-Oslo
+Graz
 Rome
```

```console
$ cat towns.txt
Graz
Rome
$ echo "load 3f9c2a71
  of 2025-03-01 00:00, at 2031-01-01 10:00"; false
load 0b1c2d3e
  of 2025-03-01 00:00, at 2032-02-02 11:11
$ echo $?
1
```
"""


@pytest.mark.parametrize(
    ("right", "wrong", "commands"),
    [
        ("", "", []),
        ("Graz\nRome\n$", "Graz\n$", ["cat"]),
        ("2025-03-01 00:00, at 2032", "2025-03-02 00:00, at 2032", ["echo"]),
        ("; false", "; true", ["echo"]),
    ],
    ids=["nothing", "a row", "a load date", "an exit code"],
)
def test_the_reader_notices_what_is_wrong(tmp_path, right, wrong, commands):
    (tmp_path / "page.md").write_text(PAGE.replace(right, wrong))
    answers = follow(tmp_path / "page.md", tmp_path)
    assert len(answers) == 3
    assert [answer.command.split()[0] for answer in answers if not answer.is_as_shown] == commands
