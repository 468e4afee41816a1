"""A real scheduler with two worker processes, on the loopback address."""

import socket
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import undersight
from tests.batch.jobs import run_logged_job, write_inputs
from undersight import batch
from undersight.batch import dask_executor
from undersight.cli import main

distributed = pytest.importorskip("distributed")


def read_result_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for pattern in ("summary.csv", "*/findings.*", "*/labels.png", "*/maps.h5")
        for path in directory.glob(pattern)
    }


def test_run_on_cluster_equals_serial_run_after_worker_kill(tmp_path, log, monkeypatch):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=50,
    ) as local:
        address = local.scheduler_address
        monkeypatch.chdir(tmp_path)  # the workers stay where they were

        rng = np.random.default_rng(0)
        names = [f"{name}.npy" for name in "abc"]
        for name in names:
            np.save(name, rng.normal(size=(12, 16, 20)).astype("f4").cumsum(axis=0))
        Path("bad.npy").write_bytes(b"\x93NUMPY")
        for out, option in (("serial", ["--workers", "1"]), ("dask", ["--scheduler", address])):
            with pytest.raises(SystemExit) as stop:
                main(["enhance", *names, "bad.npy", "--method", "moments", "-o", out, *option])
            assert stop.value.code == 1
        assert len(read_result_files(Path("serial"))) == 13
        assert read_result_files(Path("dask")) == read_result_files(Path("serial"))

        paths, killed = write_inputs(Path("in"), *"abcdefghij"), []

        def terminate_worker(outcome):
            if not killed:
                killed.append(int(next(log.iterdir()).name.split()[1]))
                psutil.Process(killed[0]).kill()

        job = partial(run_logged_job, log=str(log), pause=0.1)
        outcomes = batch.run_many(job, paths, "killed", on_done=terminate_worker, scheduler=address)
        assert killed
        assert batch.get_exit_code(outcomes) == 0
    batch.run_many(partial(run_logged_job, log=str(log)), paths, "calm", workers=1)
    assert read_result_files(Path("killed")) == read_result_files(Path("calm"))


def test_run_on_cluster_names_unreachable_scheduler(tmp_path, log, monkeypatch):
    monkeypatch.setattr(dask_executor, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(undersight.InputError, match="cannot connect to"):
            batch.run_many(
                run_logged_job,
                write_inputs(tmp_path, "a", "b"),
                tmp_path / "out",
                scheduler=address,
            )
    assert not (tmp_path / "out").exists()
