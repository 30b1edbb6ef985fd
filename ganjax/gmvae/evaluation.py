"""Scoring a model on a user's data: images, arrays or pose tracks."""

import dataclasses
from typing import Any

from ganjax.data import datasets, parts
from ganjax.gmvae import tasks
from ganjax.gmvae.model import Clusterer
from ganjax.gmvae.pose import task as pose
from ganjax.gmvae.scores import score
from ganjax.types import PathLike, require


def evaluate(
    model: Clusterer | PathLike,
    data: PathLike,
    *,
    split: parts.Choice | None = None,
    fps: float | None = None,
    metadata: PathLike | None = None,
) -> dict[str, Any]:
    """Scores a Gaussian-mixture VAE on data of the kind that it was trained on.

    Args:
        model: The model, or anything that `ganjax.load` opens.
        data: Images, arrays or pose tracks.
        split: The split to score. By default, one that the model was not trained on.
        fps: The frame rate of pose tracks. By default, the one that the model was trained with.
        metadata: A CSV file with the frame rate of each recording.

    Returns:
        The ELBO and the cluster monitors by name, and accuracy and AMI if the data has labels.
    """
    model = Clusterer.expect(model)
    inputs = model.inputs
    require(
        inputs.pose or not (fps or metadata), f"a model of {inputs.summary} has no use for fps or metadata"
    )
    if inputs.selection:
        name, images = inputs.selection.scored(data, datasets.open(data), split, model.splits)
        images = dataclasses.replace(inputs.selection, channels=inputs.shape[2]).frame(images, data)
        examples = tasks.of_images(images, inputs, data)
    elif inputs.pose:
        name, examples = pose.scored(data, inputs.pose, fps, metadata, split, model.splits)
    else:
        name, examples = parts.scored(data, tasks.open_like(data, inputs), split, model.splits)
    return score(model, examples) | {"split": name}
