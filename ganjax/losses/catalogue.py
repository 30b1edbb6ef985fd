"""The built-in loss terms on images, by the names that turn them on, as in `--loss.perceptual 1`."""

from ganjax.losses import pixel, similarity
from ganjax.losses.perceptual import Perceptual
from ganjax.losses.terms import Loss, Term

TERMS = {
    "pixel": Term(0.0, pixel.l1),
    "perceptual": Term(0.0, Perceptual()),
    "lpips": Term(0.0, similarity.LPIPS()),
    "dists": Term(0.0, similarity.DISTS()),
    "ms_ssim": Term(0.0, similarity.ms_ssim),
    "fft": Term(0.0, pixel.fft),
}
"""Each takes an output and a target of (batch, height, width, channels), with values in about [0, 1]."""


def picture_loss(**weights: float) -> Loss:
    """A loss with these weights. A name that is not in `TERMS` is one of the method's own terms.

    >>> picture_loss(pixel=0.5)["pixel"] == Term(0.5, pixel.l1)
    True
    """
    return Loss({name: TERMS.get(name, 0) for name in weights}) | weights
