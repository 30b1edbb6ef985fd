"""The Gaussian-mixture VAE's recipes."""

import dataclasses

from ganjax.gmvae.method import Clustering, Pretraining
from ganjax.gmvae.networks import Autoencoder
from ganjax.gmvae.pose.recipes import DEMO, POSE
from ganjax.gmvae.tasks import Arrays, Pictures
from ganjax.training import Recipe, RunSettings, Stage

_GENERAL = Autoencoder(latent=8, width=64)

ARRAYS = dataclasses.replace(
    POSE,
    name="gmvae-arrays",
    summary="clusters vectors, or windows of any time series, from a NumPy file",
    task=Arrays(),
    stages=(Stage("pretrain", Pretraining(_GENERAL), 5000), Stage("cluster", Clustering(_GENERAL), 5000)),
)

_DIGITS = Autoencoder(latent=10, width=256, likelihood="bernoulli")

MNIST = Recipe(
    "gmvae-mnist",
    summary="clusters handwritten digits, or other small images, without their labels",
    task=Pictures(straighten=True),
    stages=(
        Stage("pretrain", Pretraining(_DIGITS, jitter=0.7), steps=6000),
        Stage("cluster", Clustering(_DIGITS, jitter=0.7, fit_examples=20_000), steps=4000),
    ),
    batch_size=128,
    run=RunSettings(eval_every=2000),
)

RECIPES = (DEMO, POSE, ARRAYS, MNIST)
