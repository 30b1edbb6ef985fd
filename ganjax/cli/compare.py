import sys
from pathlib import Path

import tyro

import ganjax
from ganjax.io import files
from ganjax.types import require


def compare(runs: list[str], /, out: Path = Path("compare.png")) -> None:
    """Prints the settings in which runs differ and their models' scores, and plots their curves together.

    Args:
        runs: Run folders, finished or not.
        out: The plot: .png, .svg or .pdf.
    """
    from ganjax.viz.rates import SUFFIXES

    require(out.suffix.lower() in SUFFIXES, f"{out}: the plot must be one of {', '.join(SUFFIXES)}")
    comparison = ganjax.compare_runs(runs)
    print(comparison)
    comparison.plot(out)
    print(f"the curves are in {files.shown(out)}", file=sys.stderr)


def main(args: list[str]) -> None:
    tyro.cli(compare, args=args, prog="ganjax compare")
