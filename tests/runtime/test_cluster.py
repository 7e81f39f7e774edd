"""A real cluster of processes on loopback."""

import contextlib
import os
import signal
import socket
import sys
import time
from functools import partial

import pytest
from distributed import Client, LocalCluster

from support.clinic_tables import LINKS, clinic
from support.parts import exact_answers, visits
from support.quick import quick_fits
from support.replay import Tape
from support.runs import read_text, request
from support.shell import command
from tabveil import TabveilError, TabveilWarning
from tabveil.io.read.blocks import Chunk, FileSpan
from tabveil.io.read.source import open_source
from tabveil.privacy import contributions, counts, tallies
from tabveil.runtime import cluster
from tabveil.synth.run.synthesis import run

NARROW = ["id", "ward", "fee"]
"""Each pass over the parts waits for the scheduler, and fewer columns take fewer passes."""


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "processes": True, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def path(tmp_path, small_parts):
    visits().select(NARROW).write_parquet(tmp_path / "visits.parquet")
    return tmp_path / "visits.parquet"


@pytest.mark.parametrize(
    "options", [{"unit": "row"}, {"person": "id", "max_rows": 3}], ids=["rows", "people"]
)
def test_the_counts_equal_the_local_ones(client, path, options, monkeypatch):
    """In a file of people, each one's rows span the parts."""
    if "person" in options:
        visits().select(NARROW).write_csv(path := path.with_suffix(".csv"))
    else:
        visits().drop("id", "age").write_parquet(path)
    local = exact_answers(path, **options)
    monkeypatch.setattr(tallies, "count_rows", lambda *_: pytest.fail("the driver counted"))
    assert exact_answers(path, cluster=client, **options) == local
    capped = visits()["id"].value_counts()["count"].clip(0, options.get("max_rows")).sum()
    assert local[0][0] == [capped]


def test_linked_tables_give_the_same_answers(client, small_parts, tmp_path, monkeypatch):
    tables = clinic(700, 0)
    for name in ("patients", "visits"):
        tables[name][:, :4].write_parquet(tmp_path / f"{name}.parquet")
    schema = {"tables": {name: LINKS["tables"][name] for name in ("patients", "visits")}}

    def answers(**options):
        with quick_fits(500, 2):
            run(
                tmp_path,
                request(5.0, 1e-6, schema, seed=3, **options),
                tape := Tape(),
            )
        return [x.exact if x.mechanism == "above" else x.exact.tolist() for x in tape.draws]

    local = answers()
    monkeypatch.setattr(contributions, "_weights", lambda *_: pytest.fail("the driver counted"))
    assert answers(cluster=client) == local


def test_the_command_takes_an_address(client, path):
    options = ["--epsilon", 1, "--cluster", client.scheduler.address, "--rows", 50, "--unit", "row"]
    assert command("synth", path, "-o", path.with_name("out.csv"), *options) == 0
    assert read_text(path.with_name("out.csv")).shape == (50, 3)


def test_a_table_in_memory_is_counted_where_it_is(client):
    with pytest.warns(TabveilWarning, match="counted here"):
        assert open_source(visits(), executor=cluster.Workers(client)).table.rows == 3000


def test_a_workers_refusal_reaches_the_user(client, path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(2000) + content[2004:])
    with pytest.raises(TabveilError, match="is damaged"):
        open_source(path, executor=cluster.Workers(client))


def test_a_worker_that_lacks_a_package_is_named(client, monkeypatch):
    monkeypatch.setattr(client, "run", lambda *_, **__: {"worker": ModuleNotFoundError()})
    with pytest.raises(TabveilError, match="Not every worker has tabveil"):
        cluster.Workers(client)


def test_so_is_a_scheduler(client, monkeypatch):
    run = client.run_on_scheduler
    monkeypatch.setattr(client, "run_on_scheduler", lambda job, _: run(job, "no such package"))
    with pytest.raises(TabveilError, match="scheduler lacks tabveil"):
        cluster.Workers(client)


@pytest.mark.parametrize("shared", [True, False])
def test_workers_read_a_text_file_themselves_if_they_have_it(client, path, shared, monkeypatch):
    visits().write_csv(path := path.with_suffix(".csv"))
    workers, run = cluster.Workers(client), client.run
    if not shared:
        monkeypatch.setattr(client, "run", lambda job, x, **how: run(job, x / "gone", **how))
    source = open_source(path, executor=workers)
    assert source.value_counts.rows == 3000
    assert {type(part) for part in source.stream.parts()} == {FileSpan if shared else Chunk}


def test_a_cluster_with_no_worker_is_not_waited_for_forever(client, monkeypatch):
    monkeypatch.setattr(client, "nthreads", dict)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0)
    with pytest.raises(TabveilError, match="no worker"):
        cluster.Workers(client)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "pigeon://127.0.0.1:{}"])
def test_an_unreachable_scheduler_costs_nothing(form, path, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        options = ["--cluster", form.format(silent.getsockname()[1]), "--epsilon", 1]
        options += ["--ledger", path.with_name("ledger"), "-o", path.with_name("out.csv")]
        assert command("synth", path, *options) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "No Dask scheduler answers" in message
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "address",
    ["tcp://192.0.2.1:8786", "192.0.2.1:8786", "tcp://localhost.example:1", "ws://[::]:1"],
)
def test_rows_cross_no_network_in_the_clear(address, client, monkeypatch):
    monkeypatch.setattr(cluster, "_connected", lambda _: pytest.fail("it tried to connect"))
    with pytest.raises(TabveilError, match="neither on loopback"), cluster.executor_for(address):
        pass
    monkeypatch.setattr(client, "nthreads", lambda: {address: 1})
    with pytest.raises(TabveilError, match="neither on loopback"):
        cluster.Workers(client)


@pytest.mark.parametrize("address", ["tls://192.0.2.1:8786", "localhost:1", "tcp://[::1]:1"])
def test_tls_and_loopback_are_taken(address, client, monkeypatch):
    monkeypatch.setattr(cluster, "_connected", lambda _: contextlib.nullcontext(client))
    with cluster.executor_for(address) as executor:
        assert isinstance(executor, cluster.Workers)


def test_without_dask_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(TabveilError, match=r"\[dask\]"):
        exact_answers(path, cluster="tcp://127.0.0.1:1")


def test_a_killed_worker_loses_nothing_and_counts_nothing_twice(client, path, monkeypatch):
    """The last, so that no test waits for the new worker's imports."""
    local, mark, on_cells = (
        exact_answers(path, method="mst", unit="row"),
        path.with_name("died"),
        counts._on_cells,
    )

    def fatal(*arguments):
        """Once, after the work and before its result is handed in."""
        result = on_cells(*arguments)
        with contextlib.suppress(FileExistsError):
            mark.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    def swapped(job, *given, **named):
        return partial(fatal if job is on_cells else job, *given, **named)

    monkeypatch.setattr(counts, "partial", swapped)
    assert exact_answers(path, cluster=client, method="mst", unit="row") == local
    assert mark.exists()
