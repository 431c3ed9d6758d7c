"""A dimensional model in YAML."""

from functools import partial

from msgspec import field, structs

from hopcat_core.base.yamlfile import Document, Settings
from hopcat_core.models.kinds.dimension import DimensionRules, DimensionSpec, read_dimension
from hopcat_core.models.kinds.fact import FactSpec, read_fact
from hopcat_core.models.kinds.junk import JunkSpec, read_junk
from hopcat_core.models.kinds.ranges import RangeSpec, read_ranges
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.yaml.reader import Reader, SqlModelFile
from hopcat_core.project import Project


class DimensionColumnNames(Settings):
    version: str = "version"
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    current: str = "is_current"
    load_date: str = "load_date"


class DimensionalFile(SqlModelFile):
    columns: DimensionColumnNames = field(default_factory=DimensionColumnNames)
    dimensions: dict[str, DimensionSpec] = {}
    junk_dimensions: dict[str, JunkSpec] = {}
    range_dimensions: dict[str, RangeSpec] = {}
    bridges: dict[str, FactSpec] = {}
    facts: dict[str, FactSpec] = {}


class DimensionalReader(Reader):
    layer = "dm"

    def __init__(
        self, project: Project, document: Document[DimensionalFile], contracts: Contracts, scope: Scope
    ) -> None:
        super().__init__(project, document, contracts, scope)
        file = document.value
        self.rules = DimensionRules(**structs.asdict(file.columns))
        self.offer("dimensions", file.dimensions, partial(read_dimension, self))
        self.offer("junk_dimensions", file.junk_dimensions, partial(read_junk, self))
        self.offer("range_dimensions", file.range_dimensions, read_ranges)
        self.offer(
            "bridges",
            {name: structs.replace(spec, kind="bridge") for name, spec in file.bridges.items()},
            partial(read_fact, self),
        )
        self.offer("facts", file.facts, partial(read_fact, self))
