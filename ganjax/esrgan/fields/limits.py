"""Whether a field is anything like those that a model was trained on."""

import logging
from collections.abc import Iterable

import numpy as np

from ganjax.esrgan.fields.network import FieldNetwork
from ganjax.esrgan.model import Upscaler

log = logging.getLogger(__name__)


def extremes(fields: Iterable[np.ndarray]) -> np.ndarray:
    """Each variable's lowest and highest known value, as a field of two cells."""
    found = None
    for field in fields:
        known = np.where(np.isfinite(field), field, np.nan).reshape(-1, field.shape[-1])
        known = known if found is None else np.concatenate([known, found[0]])
        found = np.stack([np.fmin.reduce(known), np.fmax.reduce(known)])[None]
    assert found is not None
    return found


def warn_outside(model: Upscaler, fields: Iterable[np.ndarray], source: object) -> None:
    """Names each variable that passes its range in training by more than half of that range.

    A model that records no range is taken to have seen three times its scaling's.
    """
    if not model.scaling:
        return
    if isinstance(model.generator, FieldNetwork):
        known = [(q.name, q.units, *q.limits) for q in model.generator.quantities]
    else:
        spans = enumerate(zip(model.scaling.low, model.scaling.span, strict=True), 1)
        known = [(f"channel {i}", "", low - span, low + 2 * span) for i, (low, span) in spans]
    for (name, units, least, most), (low, high) in zip(known, extremes(fields)[0].T, strict=True):
        if max(least - low, high - most) > (most - least) / 2:
            trained = f"{least:.4g} to {most:.4g} {units}".strip()
            log.warning(
                "%s: %s runs from %.4g to %.4g, far outside the %s that the model was trained on. "
                "Check its units and its no-data value",
                *(source, name, low, high, trained),
            )
