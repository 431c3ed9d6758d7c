"""A session on any database that SQLAlchemy serves. Its `driver` is SQLAlchemy's connection."""

from typing import Any

from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, Result, SqlSession


class Session(SqlSession):
    """SQLAlchemy begins a transaction with the first statement, and nothing commits it."""

    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        return connection.sqlalchemy_engine().connect().execution_options(no_parameters=True)

    def run(self, sql: str, *parameters: object) -> Result:
        with self.driver.exec_driver_sql(sql, parameters or None) as result:
            if result.returns_rows:
                return Result(0, list(map(tuple, result)))
            return Result(max(result.rowcount, 0), [])

    def cause(self, error: BaseException) -> Cause:
        return Cause.LOST if getattr(error, "connection_invalidated", False) else Cause.WRONG

    def _message(self, error: Exception) -> str:
        return str(getattr(error, "orig", None) or error)
