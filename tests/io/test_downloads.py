import functools
import hashlib
import http.server
import threading

import pytest

import ganjax
from ganjax.io.downloads import Download


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A file on a local server, and its download."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "w.pth").write_bytes(b"weights")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/w.pth"
        yield tmp_path / "w.pth", Download(url, hashlib.sha256(b"weights").hexdigest())
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_if_damaged(published):
    file, download = published
    download.fetch().write_bytes(b"damaged")
    assert download.fetch().read_bytes() == b"weights"
    file.unlink()
    assert download.fetch().read_bytes() == b"weights"


@pytest.mark.parametrize("fault", [lambda file: file.write_bytes(b"other"), lambda file: file.unlink()])
def test_a_changed_or_missing_file_is_named_and_not_kept(published, fault):
    file, download = published
    fault(file)
    with pytest.raises(ganjax.UserError, match=r"(?s)w\.pth could not be downloaded.*copy it to"):
        download.fetch()
    assert not download.path.exists()
