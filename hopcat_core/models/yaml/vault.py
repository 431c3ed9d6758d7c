"""A Data Vault model in YAML."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from msgspec import field, structs

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Document, Settings
from hopcat_core.models.kinds.effectivity import effectivities_of, read_effectivity
from hopcat_core.models.kinds.hub import HubSpec, read_hub
from hopcat_core.models.kinds.link import LinkSpec, read_link
from hopcat_core.models.kinds.reference import ReferenceSpec, read_reference
from hopcat_core.models.kinds.satellite import SatelliteSpec, StatusSpec, read_satellite
from hopcat_core.models.kinds.status import read_status
from hopcat_core.models.kinds.transaction import TransactionSpec, read_transaction
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.spec import Renames, stem
from hopcat_core.models.vault import Algorithm, OrphanPolicy, Recipe, VaultRules, VaultTableSpec
from hopcat_core.models.yaml.reader import ModelFile, Reader
from hopcat_core.project import Project


class HashSpec(Settings):
    style: Literal["safe", "hop"] = "safe"
    algorithm: Algorithm = "md5"
    form: Literal["hex", "string", "binary"] = "hex"
    casing: Literal["none", "upper", "lower"] = "none"
    trim: bool = False
    delimiter: str = "||"
    null: str = field(default="^^", name="placeholder")
    prefix: str = ""
    suffix: str = ""
    composed: bool = False


class ColumnNames(Settings):
    load_date: str = "load_date"
    record_source: str = "record_source"
    load_end_date: str = ""
    inferred_flag: str = ""


class VaultFile(ModelFile):
    hash: HashSpec = field(default_factory=HashSpec)
    columns: ColumnNames = field(default_factory=ColumnNames)
    ghost_rows: list[Literal["unknown", "invalid"]] = []
    """Rows that every hub and link gets at once."""
    orphans: OrphanPolicy = "pass"
    quarantine_table: str = "dv_orphan_quarantine"
    hubs: dict[str, HubSpec] = {}
    links: dict[str, LinkSpec] = {}
    transactions: dict[str, TransactionSpec] = {}
    satellites: dict[str, SatelliteSpec] = {}
    references: dict[str, ReferenceSpec] = {}


class VaultReader(Reader):
    layer = "dv"

    def __init__(
        self, project: Project, document: Document[VaultFile], contracts: Contracts, scope: Scope
    ) -> None:
        super().__init__(project, document, contracts, scope)
        file, usual = document.value, VaultRules()
        self.rules = VaultRules(
            recipe=Recipe(**structs.asdict(file.hash)),
            unknown=replace(usual.unknown, always="unknown" in file.ghost_rows),
            invalid=replace(usual.invalid, always="invalid" in file.ghost_rows),
            quarantine_table=file.quarantine_table,
            **structs.asdict(file.columns),
        )
        self.offer("hubs", file.hubs, partial(read_hub, self))
        self.offer("links", file.links, partial(read_link, self))
        self.offer("transactions", file.transactions, partial(read_transaction, self))
        self.offer("satellites", file.satellites, partial(read_satellite, self))
        self.offer("references", file.references, partial(read_reference, self))
        for name, spec in file.satellites.items():
            if spec.track_status is not False:
                status = StatusSpec() if spec.track_status is True else spec.track_status
                table = status.table or f"sts_{stem(name, 'sat_')}"
                self.offer_one(
                    table, partial(read_status, self, table, name, status), "satellites", name, "track_status"
                )
        for name, link in file.links.items():
            for table, own in effectivities_of(name, link):
                build = partial(read_effectivity, self, table, name, link.driving_hub, own)
                self.offer_one(table, build, "links", name, "driving_hub")

    def vault_common(self, name: str, spec: VaultTableSpec, sources: list[str], *keys: str) -> dict[str, Any]:
        with self.at(*keys):
            if not spec.external and not all(sources or [""]):
                raise ProjectError(f"{name} needs a source.")
            for source in () if spec.external else sources:
                self.contracts[source]
        return self.common(name, spec) | {"rules": self.rules}

    def other_fields(self, source: str, used: tuple[str, ...]) -> Renames:
        """The source's other fields. One named like a column of the vault's own gets a prefix."""
        taken = {name.casefold() for name in (*used, self.contracts[source].indicator_field)}
        own = {name.casefold() for name in structs.astuple(self.file.columns)}
        names = (name for name in self.contracts[source].layout.names if name.casefold() not in taken)
        return {f"source_{name}" if name.casefold() in own else name: name for name in names}
