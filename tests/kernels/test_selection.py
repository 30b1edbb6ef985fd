import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest

from ganjax.kernels.selection import obstacle


@pytest.mark.parametrize(
    ("platform", "card", "version", "setting", "reason"),
    [
        ("gpu", "NVIDIA H100 80GB HBM3", "0.11.2", "", None),
        ("gpu", "NVIDIA H100 80GB HBM3", "0.11.2", "0", "GANJAX_KERNELS=0"),
        ("gpu", "NVIDIA H100 80GB HBM3", "0.12.2", "", "0.12.2"),
        ("gpu", "NVIDIA A100-SXM4-40GB", "0.11.2", "", "A100"),
        ("cpu", "cpu", "0.11.2", "", "running on cpu"),
    ],
)
def test_only_a_checked_machine_is_selected(monkeypatch, platform, card, version, setting, reason):
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(platform=platform, device_kind=card)])
    monkeypatch.setattr(jax, "__version__", version)
    monkeypatch.setenv("GANJAX_KERNELS", setting)
    assert obstacle() is None if reason is None else reason in obstacle()


def test_asking_does_not_import_pallas():
    script = "import sys, ganjax.kernels.selection; sys.exit('jax.experimental.pallas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
