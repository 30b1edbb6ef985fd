"""Picture files, read as they are displayed and written without losing depth, channels or profile."""

import dataclasses
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, UnidentifiedImageError

from ganjax.io import files
from ganjax.types import PathLike, UserError, require

MAX_PIXELS = 100_000_000
MAX_CHANNELS = 64
TIFF = (".tif", ".tiff")
WRITABLE = (".png", *TIFF, ".npy", ".jpg", ".jpeg", ".webp", ".bmp")
SUFFIXES = (*WRITABLE, ".jfif", ".gif", ".avif", ".heic", ".tga", ".ppm", ".pgm", ".pbm")
_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "AVIF", "PPM", "TIFF", "TGA")
_ORIENTATION, _ICC_PROFILE, _GDAL_NODATA = 274, 34675, 42113


@dataclasses.dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """(height, width, channels), in the stored type."""
    has_alpha: bool = False
    """Whether the last channel is (straight) opacity."""
    profile: bytes | None = None
    """The ICC profile that gives the numbers their colours."""

    @property
    def colour(self) -> np.ndarray:
        """The pixels without alpha."""
        return self.pixels[..., :-1] if self.has_alpha else self.pixels

    @property
    def is_photo(self) -> bool:
        """Whether this is 8-bit or 16-bit grey or RGB, as opposed to a field of measurements."""
        return self.pixels.dtype in (np.uint8, np.uint16) and self.colour.shape[-1] in (1, 3)


def from_array(array: Any, *, alpha: bool = True) -> Picture:
    """A (height, width) or (height, width, channels) array as a picture.

    With `alpha`, the last of two or four unsigned 8-bit or 16-bit channels is taken to be opacity.
    """
    array = np.asarray(array)
    require(array.dtype.kind in "buif", f"its values are {array.dtype}, not real numbers")
    pixels = array[..., None] if array.ndim == 2 else array
    expected = f"its shape is {array.shape}, where (height, width) or (height, width, channels) is expected"
    require(pixels.ndim == 3 and pixels.size > 0, expected)
    height, width, channels = pixels.shape
    require(
        channels <= 4 or channels <= min(height, width, MAX_CHANNELS),
        f"{expected}, with at most {MAX_CHANNELS} channels",
    )
    check_size(height, width)
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return Picture(pixels, has_alpha=alpha and pixels.dtype in (np.uint8, np.uint16) and channels in (2, 4))


def check_size(height: int, width: int) -> None:
    """Refuses a picture past the pixel limit."""
    require(
        height * width <= MAX_PIXELS,
        f"too large: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels",
    )


def read(path: PathLike) -> Picture:
    """Reads a picture by its content, upright, with CMYK and palettes turned into RGB."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(32)
        require(start, "the file is empty")
        if start.startswith(b"\x93NUMPY"):
            mapped = from_array(np.load(path, mmap_mode="r", allow_pickle=False), alpha=False)
            return Picture(np.array(mapped.pixels))
        if start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
            return _read_tiff(Path(path))
        return _read_with_pillow(
            Path(path), deep_png=start.startswith(b"\x89PNG") and start[24:25] == b"\x10"
        )
    except UnidentifiedImageError as error:
        raise UserError(f"{path}: not an image in a format that ganjax reads") from error
    except Image.DecompressionBombError as error:
        raise UserError(f"{path}: too large: the limit is {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # decoders report damage with every type of error
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _read_with_pillow(path: Path, deep_png: bool = False) -> Picture:
    with Image.open(path, formats=_PILLOW_FORMATS) as image:
        check_size(image.height, image.width)
        animated = getattr(image, "is_animated", False) and image.format in ("GIF", "PNG", "WEBP", "AVIF")
        require(not animated, "it is an animation; upscale it on its own, to a video file")
        profile = image.info.get("icc_profile")
        if deep_png:  # Pillow would keep only 8 bits of colour
            import imagecodecs

            pixels = imagecodecs.png_decode(path.read_bytes())
        elif image.mode in ("I", "F"):
            pixels = np.asarray(image, np.uint16 if image.mode == "I" else np.float32)
        elif image.mode == "CMYK" and profile:
            srgb = ImageCms.createProfile("sRGB")
            pixels = np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
        else:
            base = "L" if image.mode in ("1", "L", "LA") else "RGB"
            pixels = np.asarray(image.convert(base + "A" * image.has_transparency_data))
        profile = None if image.mode in ("CMYK", "LAB") else profile
        picture = from_array(pixels)
        return Picture(
            _upright(picture.pixels, image.getexif().get(_ORIENTATION)), picture.has_alpha, profile
        )


def _read_tiff(path: Path) -> Picture:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page: Any = series.keyframe
        check_size(page.imagelength, page.imagewidth)
        if page.photometric.name in ("SEPARATED", "PALETTE", "CIELAB") or page.bitspersample < 8:
            return _read_with_pillow(path)
        shape, axes = series.shape, series.axes
        # tifffile stores an unlabelled (height, width, channels) array as pages, so only size can tell.
        planes_first = len(shape) == 3 and axes.endswith("YX") and (axes[0] != "Q" or shape[0] < shape[2] > 4)
        values = math.prod(shape)
        require(
            len(shape) <= 3 and values <= 4 * MAX_PIXELS, f"its shape, {shape}, is more than one picture's"
        )
        require(not planes_first or axes[0] not in "ZT", "it is a stack of slices or frames, not one picture")
        array = series.asarray()
        pixels = from_array(np.moveaxis(array, 0, -1) if planes_first else array).pixels
        if page.photometric.name == "MINISWHITE" and pixels.dtype.kind == "u":
            pixels = ~pixels
        if (nodata := page.tags.valueof(_GDAL_NODATA)) is not None and (pixels == float(nodata)).any():
            pixels = np.where(pixels == float(nodata), np.nan, pixels.astype(np.float32))
        alpha = page.extrasamples[-1] if page.extrasamples and pixels.shape[-1] in (2, 4) else 0
        has_alpha = bool(alpha) and pixels.dtype in (np.uint8, np.uint16)
        if has_alpha and alpha == tifffile.EXTRASAMPLE.ASSOCALPHA:
            peak = np.iinfo(pixels.dtype).max
            pixels[..., :-1] = np.rint(
                np.minimum(pixels[..., :-1] / np.maximum(pixels[..., -1:], 1), 1) * peak
            )
        return Picture(
            _upright(pixels, page.tags.valueof(_ORIENTATION)), has_alpha, page.tags.valueof(_ICC_PROFILE)
        )


def _upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Applies an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    pixels = pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def check_format(path: PathLike, picture: Picture, scale: int = 1) -> None:
    """Refuses a file name whose format would lose the picture's channels or range, once it is enlarged."""
    suffix = Path(path).suffix.lower()
    require(suffix in WRITABLE, f"{path}: the name must end in one of {', '.join(WRITABLE)}")
    require(picture.is_photo or suffix in (*TIFF, ".npy"), f"{path}: only .tif and .npy can hold this data")
    opaque_format = suffix in (".jpg", ".jpeg", ".bmp")
    transparent = picture.has_alpha and picture.pixels[..., -1].min() < np.iinfo(picture.pixels.dtype).max
    require(not (opaque_format and transparent), f"{path}: {suffix} cannot hold transparency; use .png")
    longest = {".webp": 16383, ".jpg": 65500, ".jpeg": 65500}.get(suffix, math.inf)
    require(
        max(picture.pixels.shape[:2]) * scale <= longest, f"{path}: {suffix} stops at {longest} pixels a side"
    )


def write(path: PathLike, picture: Picture) -> None:
    """Writes a picture atomically, in the format that its suffix names."""
    check_format(path, picture)
    suffix = Path(path).suffix.lower()
    # Pictures come in thousands and can be made again, so none waits for the disk.
    with files.atomic(path, durable=False) as temporary:
        if suffix == ".png":
            from ganjax.io import png

            png.write(temporary, picture.pixels, picture.profile)
        elif suffix == ".npy":
            with temporary.open("wb") as file:
                np.save(file, _squeezed(picture.pixels))
        elif suffix in TIFF:
            _write_tiff(temporary, picture)
        else:
            pixels = picture.pixels if suffix == ".webp" else picture.colour
            pixels = (
                (pixels / np.float32(257) + 0.5).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
            )
            options: dict[str, Any] = {"quality": 95, "subsampling": 0, "icc_profile": picture.profile}
            Image.fromarray(_squeezed(pixels)).save(temporary, **options)


def _write_tiff(path: Path, picture: Picture) -> None:
    import tifffile

    channels, rgb = picture.pixels.shape[-1], picture.colour.shape[-1] == 3
    extras = ["unassalpha"] if picture.has_alpha else ["unspecified"] * (channels - (3 if rgb else 1))
    tifffile.imwrite(
        path,
        _squeezed(picture.pixels),
        photometric="rgb" if rgb else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=extras,
        iccprofile=picture.profile,
    )


def _squeezed(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels
