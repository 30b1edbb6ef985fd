import flax.linen as nn
import numpy as np
import onnx
import onnxruntime
import pytest

import ganjax
from ganjax import cli
from ganjax.esrgan import RRDB, SPAN, Compact, OmniSR, RealPLKSR, SwinIR, save_onnx
from ganjax.esrgan.model import Scaling
from ganjax.nn import compute
from ganjax.nn.layers import pixel_shuffle
from ganjax.weights.onnx import translation
from tests.support import random_model


class Own(nn.Module):
    scale: int = 2

    @nn.compact
    def __call__(self, x):
        return pixel_shuffle(nn.Conv(4 * x.shape[-1], (3, 3))(nn.gelu(nn.Conv(4, (5, 5))(x))), 2)


WIND = Scaling((-20.0, 29_400.0), (40.0, 200.0))
MODELS = {
    "rrdb": lambda: random_model(RRDB(2, width=4, growth=2, depth=2, unshuffle=2)),
    "field": lambda: random_model(Compact(3, width=4, depth=2), channels=2).replace(scaling=WIND),
    "span": lambda: random_model(SPAN(2, width=4)),
    "plksr": lambda: random_model(RealPLKSR(2, 8, 2, 5, 2)),
    "dysample": lambda: random_model(RealPLKSR(2, 8, 1, 5, 2, norm="layer", upsampler="dysample")),
    "own": lambda: random_model(Own()),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_file_gives_the_models_pixels_at_another_size_and_batch(name, tmp_path):
    model, path = MODELS[name](), tmp_path / "x.onnx"
    save_onnx(model, path)
    file = onnx.load(path)
    onnx.checker.check_model(file, full_check=True)
    assert (file.ir_version, [opset.version for opset in file.opset_import]) == (8, [17])
    assert (len(file.graph.input), len(file.graph.output)) == (1, 1)
    assert "Loop" not in {node.op_type for node in file.graph.node}

    scaling = model.scaling or Scaling((0,), (1,))
    x = np.float32(scaling.from_unit(np.random.default_rng(1).random((2, 10, 13, model.channels))))
    (got,) = onnxruntime.InferenceSession(path).run(None, {"input": x.transpose(0, 3, 1, 2)})
    with compute.reference():
        wanted = scaling.to_unit(np.asarray(model(x)))
    np.testing.assert_allclose(scaling.to_unit(got.transpose(0, 2, 3, 1)), wanted, atol=1e-4 * np.ptp(wanted))


def test_the_command_writes_the_usual_operators(tmp_path):
    random_model(Compact(width=4, depth=2)).save(tmp_path / "m.safetensors")
    assert (
        cli.main(["weights", "convert", str(tmp_path / "m.safetensors"), "--out", str(tmp_path / "x.onnx")])
        == 0
    )
    operators = {node.op_type for node in onnx.load(tmp_path / "x.onnx").graph.node}
    assert operators == {"Conv", "PRelu", "Gather", "Add", "DepthToSpace"}


@pytest.mark.parametrize("generator", [SwinIR(), OmniSR()], ids=["SwinIR", "OmniSR"])
def test_a_network_with_no_translation_is_refused_by_name(generator, tmp_path):
    with pytest.raises(ganjax.UserError, match=f"{type(generator).__name__}.*cannot be written as ONNX"):
        save_onnx(ganjax.esrgan.Upscaler(generator=generator), tmp_path / "x.onnx")
    assert not list(tmp_path.iterdir())


def test_a_wrong_translation_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(translation._ELEMENTWISE, "tanh", "Sigmoid")
    with pytest.raises(ganjax.UserError, match="is not written: ONNX Runtime's result is off"):
        save_onnx(MODELS["span"](), tmp_path / "x.onnx")
    assert not list(tmp_path.iterdir())
