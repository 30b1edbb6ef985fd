import numpy as np
import pytest

import ganjax
from ganjax.backbones.embedder import Embedder
from ganjax.metrics import distributions, realism

PICTURES = np.random.default_rng(0).integers(256, size=(22, 2, 2, 1), dtype=np.uint8)


def corner(params, rgb):
    return rgb[:, 0, :, 0] * params


def test_batches_stream_and_real_features_are_cached_by_pixels_and_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    real, fake = PICTURES[:13], PICTURES[13:]
    first = realism.compare(Embedder("corner", "a", corner, 1.0), lambda: [real[:2], real[2:]], iter([fake]))
    want = distributions.frechet_distance(real[:, 0, :, 0] / 255, fake[:, 0, :, 0] / 255)
    assert first["fid"] == pytest.approx(want, rel=1e-4)
    assert (first["backbone"], first["real_count"], first["generated_count"]) == ("corner", 13, 9)

    def cached(digest, pictures):
        """Whether a network that would give only zeros is never asked."""
        return realism.cached_features(Embedder("corner", digest, corner, 0.0), lambda: [pictures]).any()

    assert cached("a", real)
    assert not cached("b", real)
    assert not cached("a", 255 - real)


def test_other_channel_counts_are_refused():
    with pytest.raises(ganjax.UserError, match="grey or RGB, not 2"):
        realism.features(Embedder("corner", "a", corner, 1.0), [PICTURES.repeat(2, -1)])
