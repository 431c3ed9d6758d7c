"""A query that uses a secret has two texts: one that names it, and one for the database alone.

    sql:       SELECT md5('v1_${SALT_SECRET}' || email) AS who FROM sat_customer
    real_sql:  SELECT md5('v1_x9Tq…' || email) AS who FROM sat_customer

Lineage, exports, logs and stored state read `Query.sql`, so none of them can show the value.
"""

import hashlib
import re
from dataclasses import dataclass, field

from hopcat_core.models.table import Query

_NAMED = re.compile(r"\$\{([^${}]+)\}")
_NUMBERED = re.compile(r"7400((?:[0-2]\d\d)+?)9947")


@dataclass(frozen=True, kw_only=True)
class SecretQuery(Query):
    real_sql: str = field(repr=False)

    @property
    def secrets(self) -> str:
        """The names of the query's secrets, for a message."""
        return ", ".join(dict.fromkeys(_NAMED.findall(self.sql))) or "a secret"


def with_real_sql(query: Query, real_sql: str) -> Query:
    """The query itself, unless a secret makes the text that runs differ from the text that is shown."""
    return query if real_sql == query.sql else SecretQuery(**vars(query), real_sql=real_sql)


def as_digits(sql: str) -> str:
    """The SQL with digits for each `${NAME}`. They parse in a string, as a number and in a name."""
    return _NAMED.sub(lambda name: f"7400{''.join(f'{byte:03}' for byte in name[1].encode())}9947", sql)


def as_names(text: str) -> str:
    """Undoes `as_digits`, also in what a parser or a database made of the SQL."""

    def name(digits: re.Match[str]) -> str:
        codes = (int(code) % 256 for code in re.findall("...", digits[1]))
        return f"${{{bytes(codes).decode(errors='replace')}}}"

    return _NUMBERED.sub(name, text)


def fingerprint(query: Query) -> str:
    """Changes with the value of any secret in the query; empty if it has none.

    It is safe to store: it is slow to compute, and so short that many values share it.
    """
    if not isinstance(query, SecretQuery):
        return ""
    return hashlib.pbkdf2_hmac("sha256", query.real_sql.encode(), query.sql.encode(), 100_000, 4).hex()
