"""The moment that a file's name gives: under the mask `yyyyMMdd`, `sales_20240131.csv` is of 31 January."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cache

from hopcat_core.base.dates import mask_tokens
from hopcat_core.base.errors import SourceError
from hopcat_core.sources.files.file import File


def moment_in_name(file: File, mask: str) -> datetime:
    """The file's own name comes first. Its folders count only if that has nothing like the mask."""
    pattern = _pattern(mask)
    found = list(pattern.finditer(file.name.rpartition("/")[2])) or list(pattern.finditer(file.name))
    moments = {moment for match in found if (moment := _moment(match))}
    if len(moments) == 1:
        return moments.pop()
    if moments:
        fault = f"has several dates like {mask} in its name"
    elif found:
        fault = f"has {found[0][0]} in its name, which is no date as {mask}"
    else:
        fault = f"has no date like {mask} in its name"
    raise SourceError(
        f"{file.label} {fault}. Rename it, change --as-of, or leave it out with --exclude-mask."
    )


@cache
def _pattern(mask: str) -> re.Pattern[str]:
    pieces = (
        f"(?P<{letter}>[0-9]{{{len(run)}}})" if letter else re.escape(run)
        for letter, run in mask_tokens(mask)
    )
    text = "".join(pieces)
    before = "(?<![0-9])" if text.startswith("(") else ""
    return re.compile(before + text + ("(?![0-9])" if text.endswith("})") else ""))


def _moment(match: re.Match[str]) -> datetime | None:
    part = {"M": 1, "d": 1, "H": 0, "m": 0, "s": 0, "S": 0}
    part |= {letter: int(digits) for letter, digits in match.groupdict().items()}
    year = datetime.strptime(match["y"], "%y").year if len(match["y"]) == 2 else part["y"]
    with suppress(ValueError):
        return datetime(year, part["M"], part["d"], part["H"], part["m"], part["s"], part["S"] * 1000)
    return None
