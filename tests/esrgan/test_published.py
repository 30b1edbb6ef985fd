import functools
import hashlib
import http.server
import re
import threading

import huggingface_hub.constants
import pytest

import ganjax
from ganjax import cli
from ganjax.esrgan import Compact, published
from ganjax.io import files, images
from ganjax.io.downloads import Download
from tests.support import assert_same_bits, photo, random_model

MODEL = random_model(Compact(width=4, depth=1))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file of the first published model, which now comes from a local server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    ganjax.esrgan.save_for_pytorch(MODEL, file := tmp_path / "site/w.safetensors")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{file.name}"
        download = Download(url, hashlib.sha256(file.read_bytes()).hexdigest())
        monkeypatch.setattr(published, "MODELS", [published.MODELS[0]._replace(download=download)])
        yield file
        server.shutdown()


def test_a_name_downloads_once_and_the_list_says_so(served, capsys):
    def row():
        assert cli.main(["weights", "list"]) == 0
        return re.split(r"  +", capsys.readouterr().out.splitlines()[-1])

    assert row()[:4] == ["realesr-general-x4v3", "x4", "Photos; small, removes noise", "BSD-3-Clause"]
    assert row()[4].startswith("http://127.0.0.1")
    images.write("a.png", images.Picture(photo(8, 8)))
    assert cli.main(["upscale", "a.png", "--out", "b.png", "--model", "realesr-general-x4v3"]) == 0
    assert (images.read("b.png").pixels == ganjax.esrgan.upscale(MODEL, photo(8, 8))).all()
    served.unlink()
    assert_same_bits(ganjax.load("RealESR-General-x4v3").params, MODEL.params)
    assert row()[4] == "downloaded"


def test_other_weights_at_the_address_are_refused_and_a_local_folder_wins(served):
    other = random_model(Compact(width=4, depth=1), seed=1)
    ganjax.esrgan.save_for_pytorch(other, served)
    with pytest.raises(ganjax.UserError, match="SHA256"):
        ganjax.load("realesr-general-x4v3")
    other.save("realesr-general-x4v3/model.safetensors")
    assert_same_bits(ganjax.load("realesr-general-x4v3").params, other.params)


def test_each_name_is_its_files_and_has_its_own_checksum():
    for model in published.MODELS:
        assert re.fullmatch(rf"https://github\.com/.*{model.name}\.pth", model.download.url)
        assert re.fullmatch("[0-9a-f]{64}", model.download.sha256)
    assert len({model.download.sha256 for model in published.MODELS}) == len(published.MODELS)


@pytest.mark.parametrize(
    ("revision", "commit"),
    [("", "a"), ("@v1", "b"), (f"@{'b' * 40}", "b"), ("@refs/pr/3", "c"), ("@refs%2Fpr%2F3", "c")],
)
def test_a_hub_address_takes_a_revision(revision, commit, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    for reference, digit in {"main": "a", "v1": "b", "refs/pr/3": "c"}.items():
        files.write(f"models--owner--repo/refs/{reference}", digit.encode() * 40)
        files.write(f"models--owner--repo/snapshots/{digit * 40}/in/w@2x.pth", digit.encode())
    assert files.locate(f"hf://owner/repo{revision}/in/w@2x.pth").read_text() == commit
