import contextlib
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import ganjax
from ganjax.io import claims
from tests.support import assert_same_bits, regression


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(claims, "LEASE_SECONDS", 1.5)


@pytest.fixture(params=["local", "FUSE"])
def folder(request, tmp_path):
    for name in ("disk", "mount"):
        (tmp_path / name).mkdir()
    if request.param == "local":
        yield tmp_path / "disk"
        return
    if (
        not shutil.which("bindfs")
        or subprocess.run(["bindfs", tmp_path / "disk", tmp_path / "mount"]).returncode
    ):
        pytest.skip("needs bindfs, and the right to mount it")
    yield tmp_path / "mount"
    subprocess.run(["fusermount", "-uz", tmp_path / "mount"], check=True)


def test_a_killed_run_resumes(folder, tmp_path):
    ganjax.fit(regression(steps=10), folder)
    code = (
        "import os, pathlib, ganjax.io.claims as claims\n"
        f"with claims.claim(pathlib.Path('{folder}')): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert list(folder.glob(".claim*"))
    ganjax.fit(regression(steps=10), tmp_path / "other")
    resumed, other = (ganjax.fit(regression(steps=20), run) for run in (folder, tmp_path / "other"))
    assert_same_bits(resumed.params, other.params)
    assert not list(folder.glob(".claim*"))


def test_a_live_claim_holds(folder):
    with claims.claim(folder) as holds:
        with pytest.raises(ganjax.UserError, match="another process"):
            ganjax.fit(regression(), folder)
        assert holds()


def test_one_of_many_takes_over_a_dead_machines_claim(folder):
    (folder / ".claim-9").write_text("another-machine 1 token beat")

    def contend(stack):
        with contextlib.suppress(ganjax.UserError):
            return stack.enter_context(claims.claim(folder))

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        (winner,) = filter(None, list(pool.map(contend, [stack] * 6)))
        assert winner()
        assert [path.name for path in folder.iterdir()] == [".claim-10"]


def test_an_owner_that_was_suspended_learns_that_it_has_lost_the_folder(tmp_path, monkeypatch):
    with claims.claim(tmp_path) as holds:
        (tmp_path / ".claim-2").write_text("another-machine 1 token beat")
        monkeypatch.setattr(time, "time", lambda: 1e12)
        assert not holds()
    assert [path.name for path in tmp_path.iterdir()] == [".claim-2"]
