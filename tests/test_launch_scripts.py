"""The launch scripts, with stand-ins for the programs that they call."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "experiments" / "launch"
AWKWARD = "my photos; $(touch ran)"
STAND_INS = {
    "ganjax": 'printf "%s\\n" "$@"; echo progress >&2; [[ "$*" != *0.9* ]]',
    "srun": 'shift; "$@"',
    "gcloud": 'bash -c "${@: -1}"',
}


@pytest.fixture
def launch(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "TPU": "pod",
        "ZONE": "zone",
        "SEEDS": "1 2",
    }
    return lambda script, *words: subprocess.run(
        [SCRIPTS / f"{script}.sh", *words], cwd=tmp_path, env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize("script", ["machine", "slurm", "tpu_pod"])
def test_words_reach_the_command_unchanged(script, launch, tmp_path):
    words = launch(script, "distaug-2m", "a run", "--data", AWKWARD).stdout.splitlines()
    cluster = ["--distributed"] * (script != "machine")
    assert words == ["train", "distaug-2m", "--workdir", "a run", *cluster, "--data", AWKWARD]
    assert not (tmp_path / "ran").exists()


def test_a_sweep_goes_on_past_a_failed_run(launch, tmp_path):
    assert launch("sweep", "distaug-2m", "runs", "dropout", "0.9 0.1").returncode == 1
    logs = {str(log.parent.relative_to(tmp_path)): log.read_text() for log in tmp_path.glob("**/train.log")}
    assert logs == {f"runs/dropout-{v}/seed-{s}": "progress\n" for v in (0.9, 0.1) for s in (1, 2)}
