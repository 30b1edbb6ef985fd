"""What is chosen for each device, with stand-ins for the devices, and the self-check on emulated kernels."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from ganjax.cli import main
from ganjax.esrgan.networks.generators import Compact
from ganjax.kernels import convolution, selection, self_check, weight_gradient
from ganjax.kernels.dense import Stack
from ganjax.nn import compute
from tests.kernels import emulation
from tests.kernels.support import stand_in


@pytest.mark.parametrize(
    ("card", "capability", "training", "upscaling", "kernels"),
    [
        ("Tesla V100-SXM2-16GB", "7.0", "float32", "float16", False),
        ("Tesla T4", "7.5", "float32", "float16", False),
        ("NVIDIA A100-SXM4-40GB", "8.0", "bfloat16", "bfloat16", False),
        ("NVIDIA H100 80GB HBM3", "9.0", "bfloat16", "bfloat16", True),
        ("NVIDIA H200", "9.0", "bfloat16", "bfloat16", True),
        ("NVIDIA B200", "10.0", "bfloat16", "bfloat16", False),
        ("AMD Instinct MI300X", "gfx942", "bfloat16", "bfloat16", False),
    ],
)
def test_each_card_gets_arithmetic_that_it_has(monkeypatch, card, capability, training, upscaling, kernels):
    stand_in(monkeypatch, card, capability)
    how = compute.Compute.choose()
    assert (how.dtype, how.kernels) == (training, kernels)
    assert compute.Compute.choose(allow_float16=True).dtype == upscaling
    assert compute.Compute.choose(allow_float16=True, precise_data=True).dtype == "float32"
    assert compute.Compute.choose("bfloat16").dtype == "bfloat16"
    assert kernels or card in selection.obstacle()
    monkeypatch.setenv("GANJAX_KERNELS", "0")
    assert not compute.Compute.choose().kernels


def test_asking_does_not_import_pallas():
    script = "import sys, ganjax.kernels.selection; sys.exit('jax.experimental.pallas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.fixture
def check(monkeypatch, tmp_path):
    """An H200 with an empty cache, whose self-check counts its runs and gives or raises `check.outcome`."""
    check = SimpleNamespace(runs=0, outcome=None)

    def disagreement():
        check.runs += 1
        assert not isinstance(jax.numpy.arange(2) + 1, jax.core.Tracer)
        if isinstance(check.outcome, Exception):
            raise check.outcome
        return check.outcome

    stand_in(monkeypatch, "NVIDIA H200", "9.0")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(self_check, "disagreement", disagreement)
    monkeypatch.setattr(convolution, "convolve", emulation.convolve)
    monkeypatch.setattr(selection.log, "warning", lambda message: setattr(check, "said", message))
    yield check
    selection.failure.cache_clear()


def a_new_process_is_fused():
    selection.failure.cache_clear()
    network, x = Compact(width=4, depth=1), np.zeros((1, 4, 4, 3), np.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), x)
    return "callback" in str(jax.make_jaxpr(network.apply)(variables, x))


def test_a_pass_is_remembered_for_one_card_and_version(check, monkeypatch):
    assert a_new_process_is_fused() and a_new_process_is_fused()
    assert check.runs == 1 and not hasattr(check, "said")
    monkeypatch.setattr(jax, "__version__", "9.9.9")
    assert a_new_process_is_fused() and check.runs == 2
    stand_in(monkeypatch, "NVIDIA H100 PCIe", "9.0")
    assert a_new_process_is_fused() and check.runs == 3


@pytest.mark.parametrize(
    ("outcome", "runs"),
    [("wrong pixels", 1), (AttributeError("no such layout"), 1), (RuntimeError("RESOURCE_EXHAUSTED"), 2)],
)
def test_after_a_failure_xla_runs_and_every_process_says_why(check, capsys, outcome, runs):
    check.outcome = outcome
    for _ in range(2):
        check.said = ""
        assert not a_new_process_is_fused()
        assert "XLA runs" in check.said and str(outcome) in check.said
    assert check.runs == runs
    assert main(["doctor"]) == 0 and str(outcome) in capsys.readouterr().out


def test_a_cache_that_cannot_be_written_only_repeats_the_check(check, tmp_path):
    (tmp_path / "ganjax").touch()
    assert a_new_process_is_fused() and a_new_process_is_fused() and check.runs == 2


def test_the_self_check_passes_right_kernels_and_finds_wrong_ones(monkeypatch):
    for name, small in {"IMAGES": (1, 9, 5), "DEPTH": 1, "STACK": Stack(1, 1, 0.2, 0.5)}.items():
        monkeypatch.setattr(self_check, name, small)
    monkeypatch.setattr(convolution, "convolve", emulation.convolve)
    monkeypatch.setattr(weight_gradient, "correlate", emulation.correlate)
    assert self_check.disagreement() is None

    right = emulation._correlate
    monkeypatch.setattr(emulation, "_correlate", lambda *operands: right(*operands).swapaxes(1, 2))
    assert "of the gradients" in self_check.disagreement()


@pytest.mark.gpu
def test_the_real_kernels_pass():
    assert self_check.disagreement() is None
