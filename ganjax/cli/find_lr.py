import json
from pathlib import Path
from typing import Any

import tyro

import ganjax
from ganjax import config, jobs
from ganjax.cli.settings import recipe_from
from ganjax.io import files
from ganjax.types import require


def find_lr(
    recipe: str,
    /,
    out: Path = Path("learning_rate.png"),
    stage: str | None = None,
    low: float = 1e-6,
    high: float = 1.0,
    steps: int = 200,
) -> dict[str, Any]:
    """Trains briefly at rising learning rates, plots the loss, and prints a suggested rate as JSON.

    The recipe's settings may follow, as for `ganjax train`: --data SPEC, --batch-size N, --init MODEL.

    Args:
        recipe: A name that `ganjax recipes` lists.
        out: The plot to write: .png, .svg or .pdf.
        stage: The stage to train, by default the first. A later stage needs --init.
        low: The first learning rate.
        high: The last learning rate, if the loss has not diverged before it.
        steps: The number of steps over which the rate rises from --low to --high.
    """
    return locals()


def main(args: list[str]) -> int:
    given, rest = tyro.cli(find_lr, args=args, prog="ganjax find-lr", return_unknown_args=True)
    from ganjax.training import rate_finder
    from ganjax.viz import rates

    recipe, out = recipe_from(given["recipe"], rest), given["out"]
    require(
        out.suffix.lower() in rates.SUFFIXES, f"{out}: the plot must be one of {', '.join(rates.SUFFIXES)}"
    )
    inputs = (Path(s.value) for s in config.settings(recipe).values() if isinstance(s.value, str))
    writing = jobs.reserve(out, inputs, command="find-lr")
    ramp = rate_finder.Ramp(given["low"], given["high"], given["steps"])
    found = rate_finder.sweep_recipe(recipe, ganjax.load, ramp, given["stage"])
    with writing as path:
        rates.plot(found.rates, found.losses, found.smoothed, found.suggestion, path)
    require(
        found.suggestion,
        f"the loss gives no rate to suggest. See {out}; try other --low and --high",
    )
    diverged_at = float(found.rates[-1]) if found.diverged else None
    print(json.dumps({"suggestion": found.suggestion, "diverged_at": diverged_at, "plot": files.shown(out)}))
    return 0
