"""The command line. Each command is a thin module that parses, calls the library and prints."""

import importlib
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ganjax.types import UserError, require

COMMANDS = {
    "upscale": "enlarge pictures, folders and videos",
    "train": "train a recipe, or resume it",
    "recipes": "list the recipes, or one's settings",
    "evaluate": "score a model on a data set",
    "find-lr": "try learning rates for a recipe, and suggest one",
    "sample": "draw new pictures from a model",
    "encode": "turn pictures into codes and features",
    "anomalies": "score pictures by how unusual they are, with heat maps",
    "cluster": "find behaviours in pose tracks",
    "weights": "show, convert, average or interpolate models",
    "doctor": "show devices, versions and fast paths",
}
USAGE = "\n".join([
    "usage: ganjax COMMAND [--help] ...\n",
    *(f"  {name:11}{summary}" for name, summary in COMMANDS.items()),
])  # fmt: skip


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. The exit status is 1 if some files failed, and 2 after a mistake of the user's."""
    name, *args = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        print(USAGE)
        return 0
    if argv is None:
        _set_up_process()
    try:
        require(name in COMMANDS, f"there is no command {name}\n{USAGE}")
        return importlib.import_module(f"ganjax.cli.{name.replace('-', '_')}").main(args) or 0
    except BrokenPipeError:
        return 141
    except (UserError, OSError) as error:
        print(f"ganjax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _set_up_process() -> None:
    """Settings that belong to a whole process, which the library therefore leaves alone."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ganjax" / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    logger = logging.getLogger("ganjax")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
