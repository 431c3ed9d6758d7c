"""A Business Vault model in YAML."""

from functools import partial

from hopcat_core.base.yamlfile import Document
from hopcat_core.models.kinds.current import CurrentSpec, read_current
from hopcat_core.models.kinds.pit import PitSpec, read_pit
from hopcat_core.models.kinds.scd2 import Scd2Spec, read_scd2
from hopcat_core.models.kinds.sql import SqlSpec, read_sql
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.yaml.reader import Reader, SqlModelFile
from hopcat_core.project import Project


class BusinessFile(SqlModelFile):
    scd2: dict[str, Scd2Spec] = {}
    pits: dict[str, PitSpec] = {}
    current_views: dict[str, CurrentSpec] = {}
    tables: dict[str, SqlSpec] = {}


class BusinessReader(Reader):
    layer = "bv"

    def __init__(
        self, project: Project, document: Document[BusinessFile], contracts: Contracts, scope: Scope
    ) -> None:
        super().__init__(project, document, contracts, scope)
        self.offer("scd2", document.value.scd2, partial(read_scd2, self))
        self.offer("pits", document.value.pits, partial(read_pit, self))
        self.offer("current_views", document.value.current_views, partial(read_current, self))
        self.offer("tables", document.value.tables, partial(read_sql, self))
