"""The upscaler architectures, one to a file, and their registry."""

from ganjax.esrgan.networks.generators.architecture import Architecture as Architecture
from ganjax.esrgan.networks.generators.architecture import architecture_of as architecture_of
from ganjax.esrgan.networks.generators.bicubic import Bicubic as Bicubic
from ganjax.esrgan.networks.generators.compact import Compact
from ganjax.esrgan.networks.generators.rrdb import RRDB

ARCHITECTURES: dict[str, type[Architecture]] = {
    "rrdb": RRDB,
    "compact": Compact,
}
"""By the name that `--generator` takes. A PyTorch file is offered to each in this order."""
