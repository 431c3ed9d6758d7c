"""File names made from users' names."""

import re
from pathlib import Path


def free_path(folder: Path, name: str, suffix: str, taken: set[str]) -> Path:
    """A path directly in `folder` that differs, also ignoring case, from those in `taken`, which it joins."""
    stem = candidate = re.sub(r"[^\w-]", "_", name).encode()[:200].decode(errors="ignore")
    number = 1
    while str(folder / candidate).casefold() in taken:
        candidate = f"{stem}_{(number := number + 1)}"
    taken.add(str(folder / candidate).casefold())
    return folder / (candidate + suffix)
