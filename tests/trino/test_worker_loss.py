"""It sorts last, because it leaves the cluster with one worker."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from hopcat_core import open_project
from hopcat_core.definitions import discover_tables

ROWS = 200_000
WRITING = """
SELECT 1 FROM system.runtime.queries JOIN system.runtime.tasks AS t USING (query_id)
WHERE query LIKE 'INSERT INTO %hub_s__hopcat%' AND node_id = 'worker-2' AND t.state = 'RUNNING'"""


def test_a_lost_worker_fails_the_table_whole_and_a_rerun_loads_it(lab):
    lake = lab.source = lab.warehouse
    numbers = "UNNEST(sequence(0, 199)) AS a (a), UNNEST(sequence(0, 999)) AS b (b)"
    lake.sql(f"CREATE SCHEMA {lake.schema}", f"CREATE TABLE s AS SELECT a * 1000 + b AS id FROM {numbers}")
    lab.models("hubs: {hub_s: {key: id, sources: s}}")
    discover_tables(open_project(lab.home), "crm")
    with ThreadPoolExecutor() as pool:
        wave = pool.submit(lab.attempt, 1)
        while not (wave.done() or lake.sql(WRITING)):
            time.sleep(0.05)
        os.kill(int(os.environ["HOPCAT_TEST_TRINO_PIDS"].split()[2]), signal.SIGKILL)
        assert wave.result()["hub_s"].status == "FAILED"
    assert lake.names() == ["s"]
    while lake.sql("SELECT 1 FROM system.runtime.nodes WHERE node_id = 'worker-2' AND state = 'active'"):
        time.sleep(1)
    assert lab.load(1) == {"hub_s": ROWS}
    assert lab.rows("SELECT count(*), count(DISTINCT s_hk) FROM hub_s") == [(ROWS, ROWS)]
