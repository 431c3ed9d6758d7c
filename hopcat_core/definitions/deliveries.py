"""Brings a contract in line with its delivery settings, once its fields are known."""

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Contract, DeliverySettings, InFiles


def with_deliveries(contract: Contract, before: Contract | None) -> Contract:
    """The contract with what its new settings imply. Raises if they do not fit its fields or its source.

    A date mask in `as_of` makes each file a delivery, and `file_field` adds its field.
    """
    now, was = contract.deliveries, before.deliveries if before else DeliverySettings()
    if isinstance(contract.location, InFiles) and now.as_of_pattern not in ("", was.as_of_pattern):
        contract = replace(contract, location=replace(contract.location, mode="each"))
    if before and now.file_field != was.file_field and before.layout.column(now.file_field):
        raise ProjectError(
            f"{contract.name} already has a field {now.file_field}. Give --file-field a new name."
        )
    columns = list(contract.layout.columns)
    if was.file_field != now.file_field:
        columns = [column for column in columns if column.name != was.file_field]
    if now.file_field and not contract.layout.column(now.file_field):
        columns.append(Column(now.file_field, TEXT))
    contract = replace(contract, layout=replace(contract.layout, columns=tuple(columns)))
    contract.check_deliveries()
    return contract
