"""The one place that knows all systems: recipes by name, and what a MODEL names."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ganjax import config
from ganjax.esrgan import layouts
from ganjax.esrgan.model import Scaling, Upscaler, bicubic_model
from ganjax.esrgan.networks import RRDB, Bicubic, Compact
from ganjax.io import files, tensors
from ganjax.types import PathLike, UserError, listing, require
from ganjax.weights import Model, flatten
from ganjax.weights import model as model_file

if TYPE_CHECKING:
    from ganjax.training import Recipe
    from ganjax.training.writers import Writer

CLASSES = (Upscaler, Scaling, RRDB, Compact, Bicubic)
"""What a model file may be built from, unless its reader adds more."""
DEFAULT_UPSCALER = "compact-x4"
SHIPPED = Path(__file__).parent / "esrgan" / "pretrained" / f"{DEFAULT_UPSCALER}.safetensors"


def recipes() -> dict[str, "Recipe"]:
    """Every built-in recipe, by name."""
    from ganjax.esrgan.recipes import RECIPES

    return {recipe.name: recipe for recipe in RECIPES}


def recipe(name: str, /, **settings: Any) -> "Recipe":
    """A built-in recipe, with some settings changed.

    Settings go by the names that `ganjax recipes NAME` prints, with `__` for a dot, or by any abbreviation:

    >>> recipe("esrgan", scale=2, psnr__learning_rate=1e-4).stages[0].method.generator.scale
    2
    """
    require(name in recipes(), f"there is no recipe {name}; choose from {', '.join(recipes())}")
    changes = {
        k.replace("__", "."): os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in settings.items()
    }
    return config.override(recipes()[name], changes)


def fit(
    recipe: "Recipe", workdir: PathLike, *, writers: Sequence["Writer"] = (), classes: Iterable[Any] = ()
) -> Model:
    """Trains a recipe in a run folder, or resumes it there, and returns the model.

    Args:
        writers: more places for scalars and pictures, beside the folder's own.
        classes: as for `load`, for a class that is not part of the recipe, such as your own `Model`.
    """
    from ganjax.training import stages

    known = (*classes, *config.parts(recipe))
    return stages.run(recipe, Path(workdir).expanduser(), lambda spec: load(spec, classes=known), writers)


def load(model: PathLike, *, scale: int | None = None, classes: Iterable[Any] = ()) -> Model:
    """Opens a run folder, a model file, a PyTorch checkpoint, `hf://owner/repo/file` or a built-in name.

    Args:
        scale: the scale of `bicubic`, or of a PyTorch checkpoint that could be x2 or x3.
        classes: your own classes and functions, if the model uses any. Nothing is ever imported for a file.
    """
    spec = os.fspath(model)
    if spec == "bicubic":
        return bicubic_model(4 if scale is None else scale)
    if spec == DEFAULT_UPSCALER:
        path = SHIPPED
    elif (folder := Path(spec).expanduser()).is_dir():
        path = folder / "model.safetensors"
        require(
            path.exists(), f"{spec} holds no model.safetensors: it is not a run folder, or has not saved yet"
        )
    else:
        exists = spec.startswith("hf://") or folder.exists()
        require(
            exists, f"{spec}: no such file or folder; the built-in models are bicubic and {DEFAULT_UPSCALER}"
        )
        path = files.locate(spec)

    arrays, metadata = tensors.read(path)
    try:
        if model_file.METADATA_KEY in metadata:
            loaded = model_file.restore(arrays, metadata, (*CLASSES, *classes))
        else:
            loaded = layouts.from_pytorch(arrays, scale)
    except UserError as error:
        raise UserError(f"{spec}: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{spec}: its configuration is damaged ({type(error).__name__}: {error})") from error
    broken = [name for name, leaf in flatten(loaded.params).items() if not np.isfinite(leaf).all()]
    require(not broken, listing(f"{spec}: these weights are not finite", broken))
    found = getattr(loaded, "scale", None)
    require(scale in (None, found), f"{spec} is a x{found} model, not x{scale}")
    return loaded


def evaluate(model: Model, data: PathLike, *, low: PathLike | None = None) -> dict[str, Any]:
    """The model's scores on a data set. `low` is a folder of small partners for its pictures."""
    from ganjax.esrgan import evaluation, pairs, upscaling

    return evaluation.score(upscaling.prepare(model), pairs.load(data, low))
