import jax
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ganjax.facevid import Geometry, heads, losses
from ganjax.facevid.geometry import shrink
from ganjax.facevid.networks import motion
from ganjax.facevid.networks.blocks import Conv
from ganjax.nn import warp
from ganjax.nn.layers import nearest
from tests.facevid.support import draw

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("inputs", "side", "enlarge"), [(2, 3, False), (9, 7, False), (9, 3, True)])
def test_volumes_are_convolved_as_pytorch_does(inputs, side, enlarge):
    torch = pytest.importorskip("torch")
    x, layer = RNG.normal(size=(2, 4, 5, 6, inputs)).astype(np.float32), Conv(3, side, enlarge=enlarge)
    variables = draw(jax.eval_shape(layer.init, jax.random.key(0), x))
    kernel, bias = (torch.tensor(variables["params"][name]) for name in ("kernel", "bias"))
    large = torch.tensor(x.repeat(1 + enlarge, 2).repeat(1 + enlarge, 3)).movedim(-1, 1)
    want = torch.nn.functional.conv3d(large, kernel.permute(4, 3, 0, 1, 2), bias, padding=side // 2)
    np.testing.assert_allclose(jax.jit(layer.apply)(variables, x), want.movedim(1, -1), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "features", "side", "enlarge"),
    [((1, 2, 2, 3, 5), 24, 3, True), ((2, 3, 2, 1, 4), 6, 3, False), ((1, 2, 9, 6, 64), 10, 7, False)],
    ids=["few cells, enlarged", "few cells", "wide 7x7x7"],
)
def test_the_cpus_special_forms_equal_the_plain_convolution(shape, features, side, enlarge):
    x, layer = RNG.normal(size=shape).astype("f"), Conv(features, side, enlarge=enlarge)
    kernel = RNG.normal(0, (side**3 * shape[-1]) ** -0.5, (side, side, side, shape[-1], features)).astype("f")
    got = jax.jit(layer.apply)({"params": {"kernel": kernel, "bias": np.zeros(features, "f")}}, x)
    layout = ("NDHWC", "DHWIO", "NDHWC")
    want = jax.lax.conv_general_dilated(
        nearest(x, 1 + enlarge), kernel, (1, 1, 1), "SAME", None, None, layout
    )
    np.testing.assert_allclose(got, want, atol=2e-5)


def test_separable_shifts_equal_the_general_warp():
    volume, shifts = RNG.normal(size=(1, 3, 4, 5, 2)).astype("f"), RNG.uniform(-1, 1, (1, 6, 3)).astype("f")
    axes = Geometry(convention="upstream").axes(3, 4, 5)
    want = jax.jit(warp.grid_sample)(volume, warp.grid(*axes)[None, ..., None, :] + shifts)
    np.testing.assert_allclose(jax.jit(motion.shifted)(volume, shifts, axes), want, atol=1e-5)


def test_rotations_match_scipy():
    yaw, pitch, roll = angles = np.float32([40, -15, 25])
    for convention, order in (
        ("exact", [pitch, yaw, roll]),
        ("beta", np.float32([roll, pitch, yaw]) * 3.14 / np.pi),
    ):
        want = Rotation.from_euler("XYZ", order, degrees=True).as_matrix()
        np.testing.assert_allclose(jax.jit(Geometry(convention=convention).rotation)(angles), want, atol=1e-6)


def test_shrinking_matches_scipy():
    x = RNG.normal(size=(1, 16, 24, 2)).astype(np.float32)
    want = ndimage.gaussian_filter(x, (0, 1.5, 1.5, 0), mode="constant")[:, ::4, ::4]
    np.testing.assert_allclose(shrink(x, 4), want, atol=1e-6)


def test_a_perfect_detector_has_no_equivariance_loss():
    places = warp.grid(*[warp.centres(64)] * 2)
    points = np.float32([[[0.3, -0.2]], [[-0.4, 0.1]]])
    blobs = np.exp(-((places - points[:, None]) ** 2).sum(-1, keepdims=True) / 0.005)

    @jax.jit
    def both_losses():
        distortion = losses.Distortion.draw(jax.random.split(jax.random.key(0), 2))
        seen = distortion.apply(blobs)
        found = ((seen * places).sum((1, 2)) / seen.sum((1, 2)))[:, None]
        return losses.equivariance(points, found, distortion), losses.equivariance(points, points, distortion)

    perfect, blind = both_losses()
    assert perfect < 1e-3
    assert blind > 0.01


def test_the_prior_counts_distinct_pairs_and_the_mean_depth():
    points = np.float32([[[0, 0, 0.5], [0.2, 0, 0.5], [0.9, 0.9, 0.5]]])
    assert jax.jit(losses.keypoint_prior)(points) == pytest.approx(2 * (0.1 - 0.04) + 0.17)


def test_a_mirrored_head_has_the_opposite_yaw_and_roll():
    angles = np.float32([[30, 10, 15], [-30, 10, -15], [0, 0, 0]])
    a, b, frontal = np.float32(
        heads.render(32, RNG.random(heads.TRAITS), angles, np.zeros((3, 2)), np.ones(3))
    )
    assert abs(a - b[:, ::-1]).mean() < 0.1
    assert abs(a - frontal).mean() > 3


def test_hopenet_matches_pytorch(tmp_path):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    torch.manual_seed(0)
    network = torchvision.models.resnet50(zero_init_residual=True).eval()
    network.fc = torch.nn.Identity()
    for name in ("yaw", "pitch", "roll"):
        network.add_module(f"fc_{name}", torch.nn.Linear(2048, 66))
        getattr(network, f"fc_{name}").weight.data *= 30
    torch.save(network.state_dict(), tmp_path / "hopenet.pkl")
    frames = RNG.random((1, 64, 64, 3), np.float32)
    with torch.no_grad():
        resized = torch.nn.functional.interpolate(torch.tensor(frames).movedim(-1, 1), 224, mode="bilinear")
        pooled = network(
            torchvision.transforms.functional.normalize(resized, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        )
        want = [
            3 * head(pooled).softmax(-1) @ torch.arange(66.0) - 99 for head in list(network.children())[-3:]
        ]
    got = jax.jit(losses.hopenet)(losses.load_hopenet(str(tmp_path / "hopenet.pkl")), frames)
    np.testing.assert_allclose(got, torch.stack(want, -1), atol=0.01)
