"""face-vid2vid's recipes. Published settings are those of the PyTorch port's vox-256."""

import dataclasses

import jax
import jax.numpy as jnp

from ganjax.facevid import heads, losses
from ganjax.facevid.geometry import Geometry
from ganjax.facevid.method import FaceVid
from ganjax.facevid.model import Networks
from ganjax.facevid.networks.detectors import Canonical, Estimator
from ganjax.facevid.networks.generator import Generator
from ganjax.facevid.networks.landmarks import LAYOUT, Template, Tracker
from ganjax.facevid.networks.motion import DenseMotion
from ganjax.facevid.task import Animation
from ganjax.training import Adam, Cosine, Recipe, RunSettings, Stage, Term


@dataclasses.dataclass(frozen=True)
class Drop:
    """Divides the rate by ten at this fraction of the horizon."""

    at: float = 0.6

    def __call__(self, step: jax.Array, horizon: jax.Array) -> jax.Array:
        return jnp.where(step < self.at * horizon, 1.0, 0.1)


def _small(levels: int, motion: DenseMotion, weights: dict[str, float], scales: tuple[int, ...]) -> FaceVid:
    """Networks that a CPU can train, on pixels alone, with a volume of 4x16x16."""
    generator = Generator(
        8,
        levels,
        channels=8,
        depth=4,
        blocks=1,
        side=3,
        motion=motion,
        carry_pixels=True,
    )
    return FaceVid(
        Networks(generator, Canonical(4, 2, 4, 1 << levels), Estimator(16, (1, 1, 1)), Geometry(8)),
        discriminator=None,
        optimizer=Adam(4e-3, Cosine(warmup=30), b2=0.99),
        loss=FaceVid.loss | weights,
        scales=scales,
        need_poses=False,
    )


_HEADS = {"perceptual": 0.0, "pixel": 600, "equivariance": 40, "expression": 6, "pose": 1, "translation": 30}
_CLIPS = {"perceptual": 0, "pixel": 200, "prior": 2, "expression": 0.2, "pose": 1}

DEMO = Recipe(
    "facevid-demo",
    summary="a small model that animates rendered heads, in two minutes on two CPU cores",
    task=Animation(32),
    data=heads.NAME,
    stages=(Stage("motion", _small(1, DenseMotion(8, 3, 1, 3), _HEADS, (1, 2, 4)), 500, "-l1"),),
    batch_size=8,
    run=RunSettings(log_every=25, eval_every=500),
)

SMALL = Recipe(
    "facevid-64",
    summary="a 64x64 model that a CPU can train, with no downloads",
    task=Animation(64),
    stages=(Stage("motion", _small(2, DenseMotion(8, 2, 1, 3), _CLIPS, (1, 4)), 4000, "-l1"),),
    batch_size=8,
    run=RunSettings(eval_every=500),
)

_FLAT = Generator(8, 1, 8, depth=1, blocks=1, side=3, motion=DenseMotion(4, 2, 1, 3, local=True))
_TALKING = FaceVid(
    Networks(_FLAT.clone(carry_pixels=True, shade=True), Template(), Tracker(), Geometry(len(LAYOUT))),
    discriminator=None,
    optimizer=Adam(8e-3, Cosine(warmup=30), b2=0.99),
    loss=FaceVid.loss
    | dict.fromkeys(("perceptual", "equivariance", "prior", "expression", "pose"), 0.0)
    | {"pixel": 200.0, "components": Term(600.0, losses.facial_components)},
    scales=(1,),
    jitter=0.15,
    distort=1.0,
)

FACES = Recipe(
    "facevid-faces",
    summary="a 64x64 model of talking faces, from a few clips in minutes on a CPU",
    task=Animation(64, "face"),
    stages=(Stage("motion", _TALKING, 3000, "-l1"),),
    batch_size=8,
    run=RunSettings(eval_every=500),
)

PUBLISHED = Recipe(
    "facevid",
    summary="the published 256x256 model, for talking heads with pose labels or --hopenet",
    task=Animation(256),
    stages=(Stage("gan", FaceVid(optimizer=Adam(2e-4, Drop(), b1=0.5)), 300_000),),
    batch_size=32,
)

FINETUNE = dataclasses.replace(
    PUBLISHED,
    name="facevid-finetune",
    summary="a short run on your clips, from any model given with --init",
    stages=(Stage("gan", FaceVid(None, optimizer=Adam(2e-5, b1=0.5)), 10_000),),
    batch_size=8,
)

RECIPES = (DEMO, SMALL, FACES, PUBLISHED, FINETUNE)
