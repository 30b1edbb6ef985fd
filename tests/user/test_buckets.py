"""Runs bucket_cases.py in a network namespace of its own, where no client can reach anything but loopback."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.user.support import ROOT

ISOLATED = ("unshare", "--map-root-user", "--net")
EMULATOR = "http://127.0.0.1:9023"
CLIENTS = {
    "STORAGE_EMULATOR_HOST": EMULATOR,
    "TENSORSTORE_GCS_HTTP_URL": EMULATOR,
    "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
    "TENSORSTORE_GCS_BACKEND": "gcs",
    "FSSPEC_GCS": '{"token": "anon"}',
    "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy",  # TensorStore's, in place of the metadata server's
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # it asks a gRPC service that the emulator lacks
}


def test_buckets(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this machine does not allow a network namespace")
    kept = ("PATH", "PYTHONPATH", "JAX_COMPILATION_CACHE_DIR", "PYTEST_ADDOPTS")  # no credentials or proxies
    variables = {name: os.environ[name] for name in kept if name in os.environ} | {"HOME": str(tmp_path)}
    words = [*ISOLATED, sys.executable, "-m", "pytest", "--tb=short", "tests/user/bucket_cases.py"]
    assert subprocess.run(words, cwd=ROOT, env=variables | CLIENTS, timeout=1500).returncode == 0
