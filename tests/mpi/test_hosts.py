"""Four ranks in network namespaces, over TCP, with doppio's default settings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from test_ranks import BENCHMARK_NET, ROOT

SCRIPT = [sys.executable, Path(__file__).with_name("on_hosts.py")]

pytestmark = pytest.mark.skipif(
    "DOPPIO_LARGE_TESTS" not in os.environ, reason="scripts/test --large"
)


@pytest.fixture
def on_hosts(tmp_path):
    def run(*command):
        command = [ROOT / "scripts/hosts", *command]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_the_gradients_cross_every_link(on_hosts):
    on_hosts(*SCRIPT, "traffic")


def test_a_killed_rank_is_named_and_the_job_resumes_to_the_same_bits(on_hosts):
    on_hosts(*SCRIPT, "kill")


@pytest.mark.parametrize("launcher", ["plain", "with_keepalive"])
def test_a_cut_link_ends_every_rank_and_the_job_resumes_to_the_same_bits(on_hosts, launcher):
    print(on_hosts(*SCRIPT, "cut", launcher))


def test_the_profile_shows_what_the_backward_pass_hides(on_hosts):
    command = ["--link", "1", "1000", "mpirun", BENCHMARK_NET.resolve(), "--json=-", "--noroofline"]
    command += ["--net", ROOT / "benchmarks/nets/mlp.pbtxt", "--backward", "--data_parallel"]
    command += ["--iter=5", "--warmup=1"]
    overlapped = json.loads(on_hosts(*command))["ranks"]
    assert len(overlapped) == 4
    assert sum(rank["hidden_ms"] for rank in overlapped) > 0
    for rank in json.loads(on_hosts(*command, "--nooverlap"))["ranks"]:
        assert rank["hidden_ms"] == 0
        on_the_wire_ms = 1.5 * rank["bytes"] * 8 / 1e6
        assert rank["communication_ms"] + rank["waiting_ms"] > 0.9 * on_the_wire_ms


def test_nothing_leads_out_and_nothing_is_left(on_hosts):
    def network():
        return Path("/etc/hosts").read_text(), os.listdir("/sys/class/net"), os.uname().nodename

    before = network()
    routes = on_hosts("sh", "-c", "ip route && mpirun ip route").splitlines()
    assert [route.split()[0] for route in routes] == ["192.0.2.0/24"] * 5
    assert network() == before
