"""Sources of files, on disk or in S3. What differs between CSV, Parquet, JSON and Excel is in `content`."""

from hopcat_core.sources.files.layouts import discover
from hopcat_core.sources.files.looks import look
from hopcat_core.sources.files.reading import read

__all__ = ["discover", "look", "read"]
