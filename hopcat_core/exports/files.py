"""File names made from users' names."""

import re
from pathlib import Path

from hopcat_core.base.names import Names


def free_path(folder: Path, name: str, suffix: str, taken: Names | None = None) -> Path:
    """A path directly in `folder`, which differs from those that `taken` gave before."""
    stem = str(folder / (re.sub(r"[^\w-]", "_", name).encode()[:200].decode(errors="ignore") or "_"))
    return Path((taken.claim(stem) if taken else stem) + suffix)
