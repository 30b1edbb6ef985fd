"""Energy spectra of fields, and how far one lies from another."""

import numpy as np
from scipy import fft


def energy(field: np.ndarray, bins: int) -> np.ndarray:
    """The variance in each ring of wavenumbers, as (bins, variables), under a Hann window.

    Args:
        field: (rows, columns, variables), without holes.
        bins: ring k, from 1, lies around k / (2 * bins) cycles per cell. At most half the shorter side.
    """
    rows, columns, _ = field.shape
    window = np.outer(*(np.hanning(side + 2)[1:-1] for side in (rows, columns)))
    rings = np.rint(2 * bins * np.hypot(fft.fftfreq(rows)[:, None], fft.fftfreq(columns))).astype(int).ravel()

    def of(plane: np.ndarray) -> np.ndarray:
        power = np.abs(fft.fft2((plane - np.average(plane, weights=window)) * window)) ** 2
        return np.bincount(rings, power.ravel(), bins + 1)[1 : bins + 1] / (window.size * np.sum(window**2))

    return np.stack([of(plane) for plane in np.moveaxis(field.astype(np.float64), -1, 0)], -1)


def ratios(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """One spectrum over another. What lies at the level of rounding in both counts as equal."""
    floor = 1e-15 * truth.sum(0) + 1e-100
    return (found + floor) / (truth + floor)


def distance(found: np.ndarray, truth: np.ndarray) -> float:
    """The log-spectral distance in dB: the root mean square over rings, averaged over variables."""
    return float(np.sqrt(np.mean((10 * np.log10(ratios(found, truth))) ** 2, 0)).mean())
