"""The recipes for pose tracks."""

import dataclasses

from ganjax.gmvae.method import Clustering, Pretraining
from ganjax.gmvae.pose.task import SIMULATED, PoseTracks
from ganjax.training import Recipe, RunSettings, Stage

POSE = Recipe(
    "gmvae",
    summary="behaviour clusters from pose tracks, as `ganjax cluster` trains them",
    task=PoseTracks(),
    stages=(Stage("pretrain", Pretraining(), steps=5000), Stage("cluster", Clustering(), steps=5000)),
    batch_size=64,
    run=RunSettings(eval_every=1000),
)

DEMO = dataclasses.replace(
    POSE,
    name="gmvae-demo",
    summary="behaviour clusters from simulated mice, in under a minute on two CPU cores",
    data=SIMULATED,
    stages=tuple(dataclasses.replace(stage, steps=2000) for stage in POSE.stages),
)
