"""The launch scripts, with stand-ins for the programs that they call."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "experiments" / "launch"
AWKWARD = "my photos; $(touch ran)"
STAND_INS = {
    "ganjax": 'printf "%s\\n" "$@"; echo progress >&2; [[ "$*" != *0.9* ]]',
    "srun": 'shift; "$@"',
    # Two hosts. A file named for one of the script's functions drops the connection once, after the work.
    "gcloud": """
        [[ $1 == storage ]] && exec cp "$4" "$POD/uploaded-${5##*/}"
        [[ -e $POD/unreachable ]] && exit 255
        for host in ${HOSTS:-a}; do HOME=$POD/$host HOSTNAME=$host bash -c "${@: -1}"; done
        read -r function _ < <(tail -n 1 <<<"${@: -1}")
        if rm "$POD/drop-$function" 2>/dev/null; then exit 255; fi
    """,
}
WAITING = """#!/usr/bin/env bash
trap 'echo saved; exit 143' TERM
echo began
for _ in {1..600}; do [[ -e finish ]] || sleep 0.1; done
echo ended; exit 3
"""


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
        "POD": str(tmp_path),
        "RETRIES": "3",
        "RETRY_SECONDS": "0",
    }

    def run(script, *words, how=subprocess.run, **variables):
        pipes = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "start_new_session": True,
        }
        return how([SCRIPTS / f"{script}.sh", *words], cwd=tmp_path, env=env | variables, **pipes)

    return run


@pytest.mark.parametrize("script", ["machine", "slurm", "tpu_pod"])
def test_words_reach_the_command_unchanged(script, launch, tmp_path):
    (tmp_path / "a run").mkdir()
    words = launch(script, "distaug-2m", "a run", "--data", AWKWARD).stdout.splitlines()
    words = [word for word in words if word != "progress"]  # a pod's log has both streams
    cluster = ["--distributed"] * (script != "machine")
    assert words == ["train", "distaug-2m", "--workdir", "a run", *cluster, "--data", AWKWARD]
    assert not (tmp_path / "ran").exists()


def test_an_address_does_not_become_a_local_folder(launch, tmp_path):
    assert "gs://b/run" in launch("machine", "esrgan", "gs://b/run").stdout
    assert not (tmp_path / "gs:").exists()


def test_a_sweep_goes_on_past_a_failed_run(launch, tmp_path):
    assert launch("sweep", "distaug-2m", "runs", "dropout", "0.9 0.1").returncode == 1
    logs = {str(log.parent.relative_to(tmp_path)): log.read_text() for log in tmp_path.glob("**/train.log")}
    assert logs == {f"runs/dropout-{v}/seed-{s}": "progress\n" for v in (0.9, 0.1) for s in (1, 2)}


def test_a_pod_trains_once_through_dropped_connections_and_keeps_its_logs(launch, tmp_path):
    (tmp_path / "ganjax").write_text(WAITING)
    for name in ("finish", "drop-start", "drop-follow", "drop-status"):
        (tmp_path / name).touch()
    done = launch("tpu_pod", "esrgan", "gs://b/run", HOSTS="a b")
    assert (done.returncode, done.stderr.count("trying again")) == (3, 3)
    for host in "ab":
        logs = [*tmp_path.glob(f"{host}/ganjax-logs/*.log"), *tmp_path.glob(f"uploaded-{host}-*.log")]
        assert [log.read_text() for log in logs] == ["began\nended\n"] * 2


def test_a_pods_run_outlives_the_script_until_it_is_stopped(launch, tmp_path):
    def watch():
        script = launch("tpu_pod", "esrgan", "gs://b/run", how=subprocess.Popen)
        assert script.stdout.readline() == "began\n"
        return script

    (tmp_path / "ganjax").write_text(WAITING)
    with watch() as first:
        os.killpg(first.pid, signal.SIGHUP)
    other = launch("tpu_pod", "bigan", "gs://b/other")
    assert (other.returncode, "busy with: ganjax train esrgan" in other.stderr) == (2, True)
    with watch() as second:
        launch("tpu_pod", "stop")
        assert (second.stdout.read(), second.wait()) == ("saved\n", 143)
    assert len(list(tmp_path.glob("a/ganjax-logs/*.log"))) == 1


def test_a_pod_that_is_gone_is_given_up(launch, tmp_path):
    (tmp_path / "unreachable").touch()
    done = launch("tpu_pod", "esrgan", "gs://b/run")
    assert (done.returncode, "cannot be reached" in done.stderr) == (255, True)
