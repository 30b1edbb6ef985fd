"""DistAug's recipes. Published settings are those of openai/distribution_augmentation."""

import dataclasses
from typing import Any

from ganjax import config
from ganjax.data.selection import Selection
from ganjax.distaug.augmentations import Augmentations
from ganjax.distaug.method import DistAug
from ganjax.distaug.networks import Transformer
from ganjax.distaug.task import Density
from ganjax.training import Adam, Cosine, Recipe, RunSettings, Stage

_BEST = "-bits_per_dim"
_TURNS = Augmentations(rotation=True, transposition=True)

DEMO = Recipe(
    "distaug-demo",
    summary="a small transformer that learns to write embedded digits, in two minutes on two CPU cores",
    task=Density(Selection(validation=0.1), samples=64),
    data="digits",
    stages=(
        Stage(
            "density",
            DistAug(
                Transformer(64, 4, heads=2, qk_ratio=1, cycle=("local", "dense"), stride=16),
                Augmentations(transposition=True),
                Adam(4e-3, Cosine(warmup=50), b2=0.99, clip=1.0, weight_decay=0.01),
            ),
            steps=1600,
            best=_BEST,
        ),
    ),
    batch_size=32,
    run=RunSettings(log_every=50, eval_every=400),
)


def _wide(width: int, heads: int, depth: int = 48, **more: Any) -> Transformer:
    return Transformer(width, depth, heads, 1, 4, ("local", "strided", "local", "local"), **more)


def _published(
    name: str,
    transformer: Transformer,
    *,
    rate: float = 1.5e-4,
    augmentations: Augmentations = _TURNS,
    imagenet: bool = False,
) -> Recipe:
    """The schedule spans a nominal 10,000 epochs. The model is the best so far, so stop when you like."""
    side, examples, batch_size = (64, 1_231_149, 128) if imagenet else (32, 48_000, 16)
    optimizer = config.override(
        DistAug.optimizer, {"learning_rate": rate, "weight_decay": 0.001 if imagenet else 0.01}
    )
    steps = 10_000 * examples // batch_size
    return Recipe(
        f"distaug-{name}",
        summary=f"the published {'ImageNet-64' if imagenet else 'CIFAR-10'} transformer with "
        f"{name.rpartition('-')[2].upper()} parameters",
        task=Density(Selection(size=(side, side))),
        data="imagenet64-train.npy" if imagenet else "cifar10",
        stages=(Stage("density", DistAug(transformer, augmentations, optimizer), steps, _BEST),),
        batch_size=batch_size,
        run=RunSettings(eval_every=10_000),
    )


RECIPES = (
    DEMO,
    _published("2m", _wide(64, 8)),
    _published("10m", _wide(128, 16, remat=True)),
    _published("15m", Transformer(), rate=3.5e-4),
    _published("58m", Transformer(depth=128, dropout=0.01, remat=True), rate=3.5e-4),
    _published(
        "152m",
        _wide(512, 16, remat=True),
        augmentations=dataclasses.replace(
            _TURNS, colour=True, jigsaw=True, randaugment=0.5, operations=1, magnitude=2.0
        ),
    ),
    _published("imagenet64-152m", _wide(512, 16, stride=128, remat=True), imagenet=True),
    _published("imagenet64-303m", _wide(512, 16, 96, stride=128, remat=True), imagenet=True),
)
