"""The real command in two processes that meet on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import ganjax
from ganjax.cli import main
from tests.support import logged

STEPS = 60
COMMAND = (
    f"train distaug-demo --width 16 --depth 1 --cycle dense --batch-size 8 --steps {STEPS} --log-every 2 "
    "--eval-every 20 --samples 1 --shard"
)


def launch(folder, cache, *extras):
    """Two processes of two devices, each with its own extra words and its own cache."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = f"--distributed --coordinator 127.0.0.1:{probe.getsockname()[1]} --processes 2 --process-id"
    return [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "ganjax",
                *f"{COMMAND} {extra} {cluster} {i}".split(),
                "--workdir",
                folder,
            ],
            env=os.environ
            | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "XDG_CACHE_HOME": f"{cache}/{i}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for i, extra in enumerate(extras)
    ]


def finish(processes):
    try:
        return [(*process.communicate(timeout=200), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def saved_step(folder):
    return max(int(path.name) for path in folder.glob("density/checkpoints/*[0-9]"))


def test_two_processes_match_one_survive_sigterm_and_resume_as_one(tmp_path):
    folder = tmp_path / "two"
    processes = launch(
        folder, tmp_path / "cache", *["--save-every-seconds 0.01"] * 2
    )  # slow enough to be caught midway
    while processes[1].poll() is None and not list(folder.glob("density/pictures/*.png")):
        time.sleep(0.01)
    processes[1].send_signal(signal.SIGTERM)
    (_, leader, first), (_, follower, second) = finish(processes)
    assert (first, second) == (143, 143), leader + follower
    assert 20 <= saved_step(folder) < STEPS
    assert "density" in leader
    assert "density" not in follower
    assert len(list(folder.glob("events.*"))) == 1

    for workdir in (folder, tmp_path / "one"):
        assert (
            main([*COMMAND.split(), "--workdir", str(workdir), *["--shard", "false"] * (workdir != folder)])
            == 0
        )
    for two, one in zip(logged(folder), logged(tmp_path / "one"), strict=True):
        ignored = {"stage": 0, "steps_per_second": 0}
        assert two | ignored == pytest.approx(one | ignored, rel=1e-4)
    two, one = (
        ganjax.load(workdir).params["transformer"]["output"] for workdir in (folder, tmp_path / "one")
    )
    np.testing.assert_allclose(two, one, atol=1e-4)


def test_a_mistake_on_one_host_stops_all_with_its_message(tmp_path):
    for _, errors, status in finish(launch(tmp_path / "run", tmp_path, "", "--data nowhere")):
        assert (status, "nowhere: no such file" in errors) == (2, True)
