"""What needs no server. tests/user/test_buckets.py has the rest."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import ganjax
from ganjax.cli import main
from ganjax.io import buckets, files
from ganjax.types import UserError
from tests.support import regression


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setattr(buckets, "_client", lambda: pytest.fail("a bucket was asked"))


@pytest.mark.parametrize("address", ["gs://b/a run/x.png", Path("gs://b/a run/x.png")])
def test_an_address_has_a_private_copy_that_is_shown_as_the_address(address, tmp_path):
    copy = files.local(address)
    assert files.bucket_key(copy) == "b/a run/x.png"
    assert files.shown(f"cannot read {copy}") == f"cannot read {files.shown(address)}"
    assert files.shown(address) == "gs://b/a run/x.png"
    assert copy.is_relative_to(tmp_path / "my cache")
    assert copy.parents[2].stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("path", ["gs/b/x.png", "logs:1/x", "C:/x", "tfds:mnist", "/gs:/b"])
def test_a_path_is_not_an_address(path):
    assert files.fetch(path) == Path(path)
    assert files.shown(path) == path


@pytest.mark.parametrize("address", ["gs://", "gs://../x", "gs://b/../../x"])
def test_an_address_stays_within_its_bucket(address):
    with pytest.raises(UserError, match="not in a bucket"):
        files.local(address)


def test_a_copy_has_neither_deleted_objects_nor_names_that_would_leave_it(monkeypatch):
    listing = dict.fromkeys(["b/d/../../x", "b/d//etc/x", "b/d/folder/", "b/d/a"])
    monkeypatch.setattr(buckets, "_client", lambda: SimpleNamespace(find=lambda *_, **__: listing))
    downloaded = []
    monkeypatch.setattr(buckets, "download", lambda _, copy: downloaded.append(copy))
    files.write("copy/deleted/since.png", b"")
    buckets.download_folder("b/d", Path("copy"))
    assert downloaded == [Path("copy/a")]
    assert not list(Path("copy").iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "upscale x.png --out s3://b/x.png",
        "upscale s3://b/x.png --out x.png",
        "train esrgan-demo --workdir=s3://b/run",
        "evaluate s3://b/run --data digits",
    ],
)
def test_commands_refuse_other_schemes(command, capsys, tmp_path):
    assert main(command.split()) == 2
    assert "s3:// is not supported" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_library_refuses_other_schemes(tmp_path):
    for call in (
        lambda: ganjax.fit(regression(), "az://b/run"),
        lambda: ganjax.load("https://example.com/model.pth"),
        lambda: ganjax.load("bicubic").save("hf://owner/repo/model.safetensors"),
        lambda: ganjax.evaluate("bicubic", Path("s3://b/photos")),
    ):
        with pytest.raises(UserError, match="is not supported"):
            call()
    assert not list(tmp_path.iterdir())


def test_local_files_import_no_cloud_library():
    script = (
        "import sys, ganjax.cli, ganjax.jobs\nwith ganjax.jobs.reserve('x.txt') as path: path.touch()\n"
        "assert not {'etils', 'fsspec', 'gcsfs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
