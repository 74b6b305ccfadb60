"""What a test does under scripts/hosts: on_hosts.py FUNCTION [ARGUMENT...]"""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

RANKS = [sys.executable, str(Path(__file__).with_name("ranks.py"))]
TRAIN = ["mpirun", *RANKS, "train", "dropout"]
STEPS = 8


def ip(*arguments):
    return subprocess.check_output(["ip", *arguments], text=True)


def living_ranks():
    count = 0
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            count += file.read_text().split("\0")[:2] == RANKS
    return count


def wait_until(condition, deadline):
    while not condition():
        assert time.monotonic() < deadline, Path("log").read_text()
        time.sleep(0.1)


def start_faulty_job(fault):
    with Path("log").open("w") as log:
        return subprocess.Popen([*TRAIN, "resumed", "5", fault], stdout=log, stderr=log)


def assert_resumes():
    """The weights, Adam's moments and the count of steps, from which the batches follow."""
    subprocess.run([*TRAIN, "whole"], check=True)
    subprocess.run([*TRAIN, "resumed"], check=True)
    whole = np.load("whole0.npz")
    assert {"square_w", "square_w_second_moment", "optimizer_iteration"} <= set(whole)
    for rank in range(4):
        resumed = np.load(f"resumed{rank}.npz")
        assert resumed["first"] in (4, 5)  # Rank 0 may not have saved the fifth step.
        for name in set(whole) - {"first"}:
            assert resumed[name].tobytes() == whole[name].tobytes(), name


def traffic():
    subprocess.run([*TRAIN, "whole"], check=True)
    # Each rank sends three quarters of a gradient to be added, and its total to three ranks.
    least = STEPS * 1.5 * np.load("whole0.npz")["square_w"].nbytes
    for host in range(4):
        (link,) = json.loads(ip("-json", "-statistics", "link", "show", f"link{host}"))
        assert min(link["stats64"][way]["bytes"] for way in ("rx", "tx")) > least
    subprocess.run(["mpirun", *RANKS, "operators"], check=True)
    assert len(list(Path().glob("passed*"))) == 4


def kill():
    assert start_faulty_job("kill").wait() != 0
    assert re.search(r"rank 1 .* on node host1 exited on signal 9", Path("log").read_text())
    wait_until(lambda: living_ranks() == 0, time.monotonic() + 10)
    assert_resumes()


def cut(launcher):
    if launcher == "plain":
        for name in ("time", "intvl"):
            del os.environ[f"OMPI_MCA_oob_tcp_keepalive_{name}"]
    job = start_faulty_job("cut")
    wait_until(Path("ready").exists, time.monotonic() + 120)
    assert living_ranks() == 4
    ip("link", "set", "link1", "nomaster")  # No host is told, as when a switch fails.
    start = time.monotonic()
    Path("cut").touch()

    deadline = start + 70  # As docs/parallel.md promises.
    if launcher != "plain":
        wait_until(job.poll, deadline)
        print(f"mpirun ended after {time.monotonic() - start:.1f} s")
    wait_until(lambda: living_ranks() == 0, deadline)
    print(f"all ranks ended after {time.monotonic() - start:.1f} s")
    log = Path("log").read_text()
    assert set(re.findall(r"doppio: \w+: (.*) been silent", log)) == {"rank 1 on host1 has"}, log
    assert launcher != "plain" or "error: rank 1 on host1 has been silent for 60 s" in log, log

    job.kill()
    ip("link", "set", "link1", "master", "bridge0")
    # A host that is still asking for an address from before the repair would refuse to connect.
    for namespace in [[], *(["-n", f"host{host}"] for host in range(4))]:
        ip(*namespace, "neighbour", "flush", "to", "0/0", "nud", "all")
    assert_resumes()


if __name__ == "__main__":
    assert socket.gethostname() == "head", "this changes links, so run it under scripts/hosts"
    globals()[sys.argv[1]](*sys.argv[2:])
