import threading
import time

import click
import pyarrow as pa
import pytest
from click.testing import CliRunner

from hopcat_core.base import progress
from hopcat_core.base.errors import SourceError
from hopcat_core.cli.output import Command, show
from hopcat_core.sources.ahead import DEPTH, ReadAhead


def batch(number):
    return pa.record_batch({"n": [number]})


def test_batches_keep_their_order_and_an_error_comes_after_them():
    def source():
        yield from map(batch, range(10))
        raise SourceError("cut off")

    seen = []
    with pytest.raises(SourceError, match="cut off"):
        seen.extend(found[0][0].as_py() for found in ReadAhead("s", source()).batches())
    assert seen == list(range(10))


def test_it_reads_a_few_batches_ahead_and_stops_when_closed():
    made, is_full, is_closed = [], threading.Event(), threading.Event()

    def endless():
        try:
            while True:
                made.append(1)
                if len(made) > DEPTH:
                    is_full.set()
                yield batch(0)
        finally:
            is_closed.set()

    batches = ReadAhead("s", endless()).batches()
    assert not made
    next(batches)
    assert is_full.wait(10)
    batches.close()
    assert is_closed.is_set()
    assert len(made) <= DEPTH + 3


@pytest.mark.parametrize(("quiet_seconds", "lines"), [(0.01, 2), (60, 0)])
def test_a_long_read_tells_its_rows_and_rate_on_stderr(monkeypatch, quiet_seconds, lines):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(progress, "TICK_SECONDS", 0)

    def slow():
        for number in range(4):
            time.sleep(0.02)
            yield batch(number)

    @click.command(cls=Command)
    def load():
        show(sum(map(len, ReadAhead("orders", slow()).batches())), lambda: None)

    done = CliRunner().invoke(load, ["--json"])
    assert (done.stdout, len(done.stderr.splitlines())) == ("4\n", lines)
    assert ("orders: 4 rows read, " in done.stderr) == bool(lines)
