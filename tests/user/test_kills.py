"""The real command, killed without warning."""

import random
import subprocess
import sys
import time

import ganjax
from tests.support import assert_same_bits, logged

SETTINGS = (
    "--generator.width 8 --generator.depth 1 --discriminator.width 2 --halvings 1 --crop 16 --batch-size 4 "
    "--psnr.steps 24 --gan.steps 24 --eval-every 12 --log-every 4"
)


def train(folder, *more):
    command = [
        sys.executable,
        "-m",
        "ganjax",
        "train",
        "esrgan-demo",
        "--workdir",
        folder,
        *SETTINGS.split(),
        *more,
    ]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def test_killed_runs_end_with_the_same_bits(tmp_path):
    assert train(tmp_path / "whole").wait() == 0
    folder, rng, torn = tmp_path / "killed", random.Random(0), 0
    for stage, during_save in (("psnr", True), ("psnr", False), ("gan", True), ("gan", False)):
        pattern = f"{stage}/checkpoints/*" + ("tmp*" if during_save else "[0-9]")
        before, process = set(folder.glob(pattern)), train(folder, "--keep-every", "4")
        while process.poll() is None and not set(folder.glob(pattern)) - before:
            time.sleep(0.001)
        time.sleep(0 if during_save else rng.uniform(0, 0.3))
        process.kill()
        assert process.wait() == -9
        torn += bool(list(folder.glob("*/checkpoints/*tmp*")))
    assert torn
    assert train(folder).wait() == 0
    assert_same_bits(ganjax.load(folder).arrays, ganjax.load(tmp_path / "whole").arrays)
    assert [row["step"] for row in logged(folder)] == [row["step"] for row in logged(tmp_path / "whole")]
