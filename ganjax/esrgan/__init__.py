"""ESRGAN super-resolution. Names are imported on first use, so upscaling never loads optax or Orbax."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ganjax.esrgan.degradations import Degradation as Degradation
    from ganjax.esrgan.discriminators import UNetDiscriminator as UNetDiscriminator
    from ganjax.esrgan.discriminators import VGGDiscriminator as VGGDiscriminator
    from ganjax.esrgan.folders import upscale_files as upscale_files
    from ganjax.esrgan.layouts import save_for_pytorch as save_for_pytorch
    from ganjax.esrgan.method import GanPhase as GanPhase
    from ganjax.esrgan.method import PixelPhase as PixelPhase
    from ganjax.esrgan.model import Upscaler as Upscaler
    from ganjax.esrgan.networks import RRDB as RRDB
    from ganjax.esrgan.networks import Compact as Compact
    from ganjax.esrgan.task import SuperResolution as SuperResolution
    from ganjax.esrgan.upscaling import upscale as upscale

_HOMES = {
    "Compact": "networks",
    "Degradation": "degradations",
    "GanPhase": "method",
    "PixelPhase": "method",
    "RRDB": "networks",
    "SuperResolution": "task",
    "UNetDiscriminator": "discriminators",
    "Upscaler": "model",
    "VGGDiscriminator": "discriminators",
    "save_for_pytorch": "layouts",
    "upscale": "upscaling",
    "upscale_files": "folders",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
