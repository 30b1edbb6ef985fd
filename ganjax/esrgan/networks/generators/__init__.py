"""The upscaler architectures, one to a file, and their registry."""

from ganjax.esrgan.networks.generators.architecture import Architecture as Architecture
from ganjax.esrgan.networks.generators.architecture import architecture_of as architecture_of
from ganjax.esrgan.networks.generators.bicubic import Bicubic as Bicubic
from ganjax.esrgan.networks.generators.bicubic import Lanczos as Lanczos
from ganjax.esrgan.networks.generators.compact import Compact
from ganjax.esrgan.networks.generators.dat import DAT
from ganjax.esrgan.networks.generators.drct import DRCT
from ganjax.esrgan.networks.generators.esrgan_plus import ESRGANPlus
from ganjax.esrgan.networks.generators.hat import HAT
from ganjax.esrgan.networks.generators.omnisr import OmniSR
from ganjax.esrgan.networks.generators.plksr import RealPLKSR
from ganjax.esrgan.networks.generators.rrdb import RRDB
from ganjax.esrgan.networks.generators.span import SPAN
from ganjax.esrgan.networks.generators.swinir import SwinIR

ARCHITECTURES: dict[str, type[Architecture]] = {
    "rrdb": RRDB,
    "compact": Compact,
    "esrgan-plus": ESRGANPlus,
    "span": SPAN,
    "realplksr": RealPLKSR,
    "swinir": SwinIR,
    "hat": HAT,
    "drct": DRCT,
    "dat": DAT,
    "omnisr": OmniSR,
}
"""By the name that `--generator` takes. A PyTorch file is offered to each in this order."""
