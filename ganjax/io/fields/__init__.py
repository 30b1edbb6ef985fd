"""Scientific fields in NetCDF and GeoTIFF files, through xarray and rasterio."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ganjax.io.fields import geotiff, netcdf
from ganjax.io.fields.geotiff import is_geotiff
from ganjax.io.fields.series import Grid, Series, Variable, choose
from ganjax.types import UserError, naming

NETCDF = (".nc", ".nc4", ".cdf")
__all__ = ["NETCDF", "Grid", "Series", "Variable", "choose", "is_geotiff", "is_netcdf", "open"]


def is_netcdf(path: Path) -> bool:
    return path.suffix.lower() in NETCDF


@contextlib.contextmanager
def open(path: Path, variables: Sequence[str] | None = None) -> Iterator[Series]:
    """The file's named variables, or all that are on its grid. No other file or address is opened."""
    with naming(path), contextlib.ExitStack() as stack:
        try:
            series = stack.enter_context((netcdf if is_netcdf(path) else geotiff).open(path, variables))
        except (UserError, OSError):
            raise
        except Exception as error:  # each library reports damage with errors of its own
            raise UserError(f"it is damaged or cut short ({error})") from error
        yield series
