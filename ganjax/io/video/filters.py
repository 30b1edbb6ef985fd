"""Between a codec's frames and upright RGB arrays, through FFmpeg's filters."""

import contextlib
import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import av
import av.filter
import numpy as np

from ganjax.io.video.base import UNSPECIFIED, Display, Frames

BT709, BT601, BT2020 = 1, 6, 9
LIMITED, FULL, LEFT = 1, 2, 1
# Without the last two flags, chroma is repeated and not interpolated, and a network sharpens the blocks.
_ACCURATE = "flags=bicubic+accurate_rnd+full_chroma_int"
_PACKED = {3: "rgb24", 4: "rgba", 6: "rgb48le", 8: "rgba64le"}  # by bytes to a pixel
_USE_PALETTE = "paletteuse=new=1:dither=bayer:bayer_scale=5"  # an ordered dither does not shimmer


class Chain:
    """Filters in a row, for frames like a given one. With `palette`, each then gets its own 256 colours."""

    def __init__(self, like: Any, filters: Iterable[str], palette: bool = False) -> None:
        self._graph, self._count = av.filter.Graph(), itertools.count()
        source = (
            f"buffer=video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base=1/25"
            f":colorspace={like.colorspace}:range={like.color_range}"
        )
        row = [source, *filters, *(("split", _USE_PALETTE) if palette else ()), "buffersink"]
        nodes = [self._graph.add(*text.split("=", 1)) for text in row]
        self._graph.link_nodes(*nodes)
        if palette:
            colours = self._graph.add("palettegen", "stats_mode=single")
            nodes[-3].link_to(colours, 1, 0)
            colours.link_to(nodes[-2], 0, 1)
        self._graph.configure()

    def __call__(self, frame: Any) -> Iterator[Any]:
        """Takes a frame, or None at the end, and gives those that are ready."""
        if frame is not None:
            frame.pts = next(self._count)
        self._graph.push(frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield self._graph.pull()


class ToArrays:
    """Shows decoded frames as a player does: deinterlaced, cropped, upright and as large as the first."""

    def __init__(self, first: Any, cropping: bytes | None) -> None:
        parts = first.format.components
        self.has_alpha = first.format.has_palette or any(part.is_alpha for part in parts)
        deep = max(part.bits for part in parts) > 8
        packed = _PACKED[(3 + self.has_alpha) * (1 + deep)]
        # By way of planar RGB, the same result takes half the time.
        planar = ("gbrap" if self.has_alpha else "gbrp") + "16le" * deep
        resize = f"scale={first.width}:{first.height}:{_ACCURATE}"
        self._filters = [resize, f"format={planar}", "scale", f"format={packed}"]
        top, bottom, left, right = struct.unpack("<4I", cropping) if cropping else (0, 0, 0, 0)
        self._window = np.s_[top : first.height - bottom, left : first.width - right]
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self.transposed = abs(b) > abs(a)
        self._flips = tuple(i for i, step in enumerate((b, c) if self.transposed else (d, a)) if step < 0)

    def __call__(self, frames: Iterable[Any], fields: bool = False) -> Frames:
        for _, run in itertools.groupby(map(_tagged, frames), _kind):  # a broadcast changes these midway
            first = next(run)
            deinterlace = [f"bwdif=mode=send_{'field' if fields else 'frame'}"] * first.interlaced_frame
            chain = Chain(first, [*deinterlace, *self._filters])
            for frame in itertools.chain([first], run, [None]):
                for result in chain(frame):
                    pixels = result.to_ndarray()[self._window]
                    yield np.flip(pixels.swapaxes(0, 1) if self.transposed else pixels, self._flips)


def _kind(frame: Any) -> tuple:
    layout = frame.width, frame.height, frame.format.name, frame.interlaced_frame
    return *layout, frame.colorspace, frame.color_range


def _tagged(frame: Any) -> Any:
    """The frame, with players' assumptions where it states nothing."""
    if frame.colorspace == UNSPECIFIED and not frame.format.is_rgb:
        high_definition = frame.width >= 1280 or frame.height > 576
        frame.colorspace = BT2020 if frame.color_primaries == BT2020 else BT709 if high_definition else BT601
    frame.color_trc = UNSPECIFIED  # it is not converted, and the scaler refuses those that it does not know
    if not frame.chroma_location and frame.color_range != FULL:
        frame.chroma_location = LEFT
    return frame


class FromArrays:
    """Turns arrays into frames for an encoder, and gives the encoder their size and colour tags."""

    def __init__(self, first: np.ndarray, display: Display, context: Any, even: bool, tagged: bool) -> None:
        """`even` repeats the last row or column if need be. A format that is not `tagged` is plain sRGB."""
        height, width, _ = first.shape
        self._padding = ((0, even * height % 2), (0, even * width % 2), (0, 0))
        like, target = self._frame(first), av.VideoFormat(context.pix_fmt)
        context.height, context.width = like.height, like.width if tagged else round(width * display.aspect)
        scale = f"scale={context.width}:{context.height}:{_ACCURATE}"
        primaries, transfer = display.primaries, display.transfer
        if display.is_hdr and target.components[0].bits <= 8:
            scale += f":in_primaries={primaries}:in_transfer={transfer}:intent=perceptual"
            scale += ":out_primaries=bt709:out_transfer=bt709"
            primaries = transfer = BT709
        if tagged:
            context.color_primaries, context.color_trc = primaries, transfer
            context.sample_aspect_ratio = display.aspect
        if target.name.startswith("yuv"):
            context.colorspace = BT2020 if primaries == BT2020 else BT709
            context.color_range, context.chroma_sample_location = LIMITED, LEFT
            scale += f":out_color_matrix={context.colorspace}:out_range=limited:out_chroma_loc=left"
        pixels = "bgra" if target.has_palette else target.name
        self._chain = Chain(like, [scale, f"format={pixels}"], palette=target.has_palette)

    def __call__(self, pixels: np.ndarray | None) -> Iterator[Any]:
        return self._chain(None if pixels is None else self._frame(pixels))

    def _frame(self, pixels: np.ndarray) -> Any:
        if np.any(self._padding):
            pixels = np.pad(pixels, self._padding, "edge")
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), _PACKED[pixels[0, 0].nbytes])
