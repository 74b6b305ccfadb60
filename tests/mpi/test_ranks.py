import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BENCHMARK_NET = Path(os.environ.get("BENCHMARK_NET", ROOT / "build/release/bin/benchmark_net"))
SCRIPT = [sys.executable, Path(__file__).with_name("ranks.py")]
HEARTBEAT = "DOPPIO_MPI_HEARTBEAT_TIMEOUT"


@pytest.fixture
def launch(tmp_path, mpirun):
    def run(ranks, *command, succeeds=True, **variables):
        result = subprocess.run(
            [*mpirun, "-n", str(ranks), *command] if ranks > 1 else command,
            cwd=tmp_path,
            env=os.environ | {"OMP_NUM_THREADS": "2"} | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode == 0) == succeeds, result.stderr
        return result

    return run


def assert_same_weights(path, expected_path, tolerance):
    weights, expected = np.load(path), np.load(expected_path)
    for name in set(expected) - {"first"}:
        np.testing.assert_allclose(weights[name], expected[name], 0, tolerance, err_msg=name)


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_the_operators(launch, tmp_path, ranks):
    launch(ranks, *SCRIPT, "operators")
    assert len(list(tmp_path.glob("passed*"))) == ranks


@pytest.mark.parametrize("kind", ["sgd", "adam"])
def test_ranks_train_as_one_process_does_on_the_whole_batch(launch, tmp_path, kind):
    launch(1, *SCRIPT, "train", kind, "one")
    for ranks, name in [(2, "two"), (4, "four")]:
        launch(ranks, *SCRIPT, "train", kind, name)
        assert_same_weights(tmp_path / f"{name}0.npz", tmp_path / "one0.npz", 2e-6)
        assert_same_weights(tmp_path / f"{name}{ranks - 1}.npz", tmp_path / f"{name}0.npz", 0)


def test_shards_of_towers_train_as_one_tower_does(launch, tmp_path):
    launch(1, *SCRIPT, "towers", "1", "one")
    launch(2, *SCRIPT, "towers", "3", "six")
    assert_same_weights(tmp_path / "six1.npz", tmp_path / "one0.npz", 2e-6)


def test_a_killed_rank_ends_the_job_which_then_resumes(launch, tmp_path):
    launch(2, *SCRIPT, "train", "adam", "whole")
    killed = launch(2, *SCRIPT, "train", "adam", "cut", "5", succeeds=False)
    assert "signal 9" in killed.stdout + killed.stderr
    launch(2, *SCRIPT, "train", "adam", "cut")
    # Rank 0 may have been stopped while it saved the fifth step.
    assert np.load(tmp_path / "cut1.npz")["first"] in (4, 5)
    assert_same_weights(tmp_path / "cut1.npz", tmp_path / "whole0.npz", 0)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("differs", "rank 0 sums 'x' float32[2], but rank 1 sums 'x' float32[3]"),
        ("ends", "but rank 1 has ended"),
        ("fails", "rank 1 has a fault"),
        ("hangs", "rank 0 has waited 1 s"),
    ],
)
def test_a_rank_that_misbehaves_ends_the_job(launch, how, message):
    timeout = {"DOPPIO_MPI_TIMEOUT": "1"} if how == "hangs" else {}
    assert message in launch(2, *SCRIPT, "misbehave", how, succeeds=False, **timeout).stderr


def test_the_heartbeat_names_a_silent_rank_and_not_one_that_pauses(launch, tmp_path):
    result = launch(3, *SCRIPT, "fall_silent", "3", succeeds=False, **{HEARTBEAT: "2"})
    assert (tmp_path / "passed2").exists()
    silent = re.findall(r"error: (rank \d) on \S+ has been silent for 2 s", result.stderr)
    assert set(silent) == {"rank 2"}


def test_a_rank_in_a_debugger_may_be_silent(launch, tmp_path):
    launch(2, *SCRIPT, "debug", "3", **{HEARTBEAT: "2"})
    if not (tmp_path / "debugged").exists():
        pytest.skip("ptrace is not allowed here")


def test_an_application_may_start_and_end_mpi_around_the_heartbeat(launch):
    script = """
import ctypes, sys, time
from doppio import data_parallel

mpi = ctypes.CDLL("libmpi.so", ctypes.RTLD_GLOBAL)
mpi.MPI_Init_thread(None, None, int(sys.argv[1]), ctypes.byref(ctypes.c_int()))
assert data_parallel.rank_count() == 2
mpi.MPI_Finalize()
time.sleep(0.2)
"""
    command, serialized, multiple = [sys.executable, "-c", script], "2", "3"
    launch(2, *command, multiple, **{HEARTBEAT: "60"})
    refused = launch(2, *command, serialized, succeeds=False, **{HEARTBEAT: "60"})
    assert "with MPI_THREAD_MULTIPLE" in refused.stderr


def test_a_timeout_must_be_a_number(launch):
    result = launch(2, *SCRIPT, "barrier", succeeds=False, **{HEARTBEAT: "1min"})
    assert f"{HEARTBEAT} is '1min', but must be a number of seconds" in result.stderr


@pytest.mark.parametrize("seed", [None, 7])
def test_ranks_share_weights_but_not_masks_or_noise(launch, tmp_path, seed):
    launch(2, *SCRIPT, "draw", str(seed))
    first, second = (np.load(tmp_path / f"drawn{rank}.npz") for rank in range(2))
    same = {name for name in first if np.array_equal(first[name], second[name])}
    assert same == ({"h_w", "fed"} if seed is None else {"h_w", "fed", "unshared"})


def test_signals_reach_a_rank_that_waits(launch, tmp_path):
    launch(2, *SCRIPT, "interrupt")
    assert (tmp_path / "saved").exists()


def test_ctrl_c_stops_the_wait_for_a_rank_to_join(launch):
    script = """
import os, signal, threading, time
from doppio import data_parallel

if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
    time.sleep(600)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
data_parallel.rank()
"""
    assert "KeyboardInterrupt" in launch(2, sys.executable, "-c", script, succeeds=False).stderr


def test_the_child_of_a_rank_is_refused_a_collective(launch):
    launch(2, *SCRIPT, "fork")


def test_benchmark_net_times_each_rank(launch):
    command = [BENCHMARK_NET.resolve(), "--net", ROOT / "benchmarks/nets/small_cnn.pbtxt"]
    command += ["--data_parallel", "--iter=2", "--warmup=0", "--noroofline"]
    assert "add --backward" in launch(1, *command, succeeds=False).stderr
    assert launch(2, *command, "--backward").stdout.count("computation  communication") == 1
    profile = json.loads(launch(2, *command, "--backward", "--json=-").stdout)
    first, second = profile["ranks"]
    assert first["bytes"] == second["bytes"] > 0
    parts = [first[f"{part}_ms"] for part in ("computation", "communication", "waiting")]
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(profile["latency_ms"]["mean"])

    assert "needs --data_parallel" in launch(1, *command[:3], "--nooverlap", succeeds=False).stderr
