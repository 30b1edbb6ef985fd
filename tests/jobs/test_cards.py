import numpy as np
import pytest

import ganjax
from tests.io.video.support import make


def test_a_later_clip_at_the_same_path_is_another_cards(tmp_path):
    def film(day, grey):
        def stamp(stream):
            stream.container.metadata["creation_time"] = f"2026-05-0{day}T10:00:00Z"

        make(tmp_path / "card/MVI_0001.MP4", [np.full((16, 16, 3), grey, np.uint8)] * 2, prepare=stamp)
        return ganjax.esrgan.upscale_files("bicubic", tmp_path / "card", tmp_path / "out")

    (tmp_path / "card").mkdir()
    film(1, 50)
    edited = film(1, 100)
    assert edited.written and not edited.up_to_date
    with pytest.raises(ganjax.UserError, match="results of other inputs"):
        film(2, 150)
