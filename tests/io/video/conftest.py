import numpy as np
import pytest

from tests.io.video.support import flat, make


@pytest.fixture
def hdr(tmp_path):
    light = (
        "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1):max-cll=900,300"
    )
    tags = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 16}
    frames = [flat(y, 490, 541, 64, 64, np.uint16) for y in (501, 502, 503)]
    for frame in frames:
        frame.colorspace, frame.color_primaries, frame.color_trc = 9, 9, 16
    return make(
        tmp_path / "in.mp4", frames, "libx265", {"x265-params": f"log-level=none:lossless=1:{light}"}, **tags
    )
