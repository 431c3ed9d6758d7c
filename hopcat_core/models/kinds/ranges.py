"""A range dimension gives labels to bands of a number. It has no table: facts store the label."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING

from hopcat_core.base.yamlfile import Settings
from hopcat_core.models.spec import TableSpec
from hopcat_core.models.table import (
    Findings,
    Table,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet


@dataclass(frozen=True)
class Band:
    label: str
    lower: Decimal | None
    upper: Decimal | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranges(Table):
    kind, layer = "range", "dm"
    counts_cycles = is_stored = False

    bands: tuple[Band, ...]
    fallback: str = "unknown"
    managed: bool = False

    def faults(self, models: "ModelSet") -> Findings:
        if not self.bands:
            yield "error", "It needs a band."
        for band in self.bands:
            if band.lower is not None and band.upper is not None and band.lower >= band.upper:
                yield "error", f"The band {band.label} must start below its end."
        for low, high in pairwise(
            sorted(self.bands, key=lambda band: (band.lower is not None, band.lower or 0))
        ):
            if low.upper is None or high.lower is None or low.upper > high.lower:
                yield (
                    "warning",
                    f"The bands {low.label} and {high.label} overlap, so a value can get both labels.",
                )


class BandSpec(Settings, rename={"from_": "from"}):
    from_: float | None = None
    to: float | None = None


class RangeSpec(TableSpec, kw_only=True):
    bands: dict[str, BandSpec]
    """Each label holds from `from` up to, but not including, `to`."""
    fallback: str = "unknown"


def read_ranges(name: str, spec: RangeSpec) -> Ranges:
    bands = tuple(
        Band(label, *(None if bound is None else Decimal(str(bound)) for bound in (band.from_, band.to)))
        for label, band in spec.bands.items()
    )
    return Ranges(name=name, description=spec.description, bands=bands, fallback=spec.fallback)
