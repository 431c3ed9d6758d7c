"""The peer of `sources.py`: dlt copies tables into DuckDB, in its fastest ordinary mode.

It runs in an environment of its own: python dlt_peer.py cursor|full URL FOLDER TABLE...
"""

import os
import sys

import dlt
from dlt.sources.sql_database import sql_table
from sqlalchemy import create_engine

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
mode, url, folder, *names = sys.argv[1:]
engine = create_engine(url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg2:"))
tables = [
    sql_table(
        engine,
        name,
        backend="connectorx",
        backend_kwargs={"conn": url},
        incremental=dlt.sources.incremental("updated_at") if mode == "cursor" else None,
        write_disposition="merge" if mode == "cursor" else "replace",
    )
    for name in names
]
warehouse = dlt.destinations.duckdb(f"{folder}/warehouse.duckdb")
pipeline = dlt.pipeline("peer", pipelines_dir=folder, destination=warehouse, dataset_name="copied")
pipeline.run(tables, loader_file_format="parquet")
