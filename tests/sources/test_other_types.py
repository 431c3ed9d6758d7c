"""Databases that SQLAlchemy serves. Their type objects are the real ones; no such server is at hand."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
import sqlglot
from sqlalchemy.dialects import mssql, oracle

from hopcat_core.base.errors import BadValue, SourceError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import BLOB
from hopcat_core.sources.arrow import array_of
from hopcat_core.sources.convert import convert
from hopcat_core.sources.database.other_types import ZONED, column_type, selected


def snowflake(name):
    """As snowflake-sqlalchemy defines its timestamps: a name, and no base but TypeEngine."""
    return type(name, (sa.types.TypeEngine,), {"__visit_name__": name})()


TYPES = {
    "oracle": [
        (oracle.TIMESTAMP(timezone=True), "timestamptz"),
        (oracle.TIMESTAMP(local_timezone=True), "timestamptz"),
        (oracle.TIMESTAMP(), "timestamp"), (oracle.DATE(), "timestamp(0)"), (sa.INTEGER(), "decimal(38,0)"),
        (oracle.RAW(16), "varbinary(16)"), (oracle.NUMBER(10, 2), "decimal(10,2)"),
        (oracle.NUMBER(), "decimal"),
        (oracle.BINARY_DOUBLE(), "double"), (sa.REAL(), "double"), (sa.VARCHAR(9), "varchar(9)"),
        (sa.CHAR(2), "char(2)"), (oracle.NCLOB(), "text"), (oracle.LONG(), "text"),
    ],
    "mssql": [
        (mssql.TINYINT(), "tinyint unsigned"), (mssql.TIMESTAMP(), "binary(8)"), (mssql.BIT(), "boolean"),
        (mssql.ROWVERSION(), "binary(8)"), (mssql.MONEY(), "decimal(19,4)"), (mssql.IMAGE(), "blob"),
        (mssql.DATETIMEOFFSET(), "timestamptz"), (mssql.SMALLDATETIME(), "timestamp"),
        (sa.INTEGER(), "integer"),
        (mssql.UNIQUEIDENTIFIER(), "uuid"), (sa.NVARCHAR(None), "text"), (mssql.VARBINARY(None), "blob"),
        (mssql.REAL(), "real"), (sa.FLOAT(53), "double"), (sa.DATE(), "date"), (mssql.TIME(), "time"),
    ],
    "snowflake": [
        (snowflake("TIMESTAMP_NTZ"), "timestamp"), (snowflake("TIMESTAMP_LTZ"), "timestamptz"),
        (snowflake("TIMESTAMP_TZ"), "timestamptz"), (snowflake("VARIANT"), "VARIANT"),
    ],
}  # fmt: skip
DIALECTS = {"oracle": oracle.dialect(), "mssql": mssql.dialect()}
DIALECTS["mssql"].server_version_info = (16,)


@pytest.mark.parametrize("dialect", TYPES)
def test_a_type_object_decides(dialect):
    for type_, expected in TYPES[dialect]:
        native = type_.compile(DIALECTS[dialect]) if dialect in DIALECTS else type_.__visit_name__
        found = column_type(dialect, type_, native)
        assert str(found) == expected, native
        sql = selected(dialect, Column("c", found), "c")
        tree = sqlglot.parse_one(sql, read=dialect.replace("mssql", "tsql"))
        assert [column.name for column in tree.find_all(sqlglot.exp.Column)] == ["c"]
        assert sql != "c" or not found.zoned


def test_a_moment_that_comes_as_text_is_read_whole_or_refused():
    at, instant = Column("at", ZONED), datetime(2024, 1, 1, 10, 0, 0, 120000, tzinfo=UTC)
    texts = ["2024-01-01 10:00:00.120000000Z", "2024-01-01T10:00:00.1200000Z", "2024-01-01T10:00:00.12Z"]
    assert convert("t", at, array_of(texts)).to_pylist() == [instant] * 3
    with pytest.raises(BadValue, match="without loss"):
        convert("t", at, array_of(["2024-01-01T10:00:00.1234567Z"]))


def test_a_drivers_object_is_never_stored_as_its_repr():
    values = array_of([bytearray(b"\xff"), memoryview(b"a")])
    assert convert("t", Column("raw", BLOB), values).to_pylist() == [b"\xff", b"a"]
    with pytest.raises(SourceError, match="no spelling"):
        array_of([object()])
