from pathlib import Path
from typing import Literal

import tyro

import ganjax
from ganjax import catalog, config, jobs
from ganjax.esrgan import published
from ganjax.io import files
from ganjax.types import require


def list_models() -> None:
    """Lists the models that can be opened by name, each with its scale, use and licence."""
    rows = [
        ("NAME", "SCALE", "USE", "LICENCE", "WHERE"),
        *((name, *facts, "built in") for name, facts in catalog.BUILT_IN.items()),
        *(
            (
                x.name,
                f"x{x.scale}",
                x.use,
                x.licence,
                "downloaded" if x.download.path.exists() else x.download.url,
            )
            for x in published.MODELS
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def show(model: str, other: str | None = None, /, scale: int | None = None) -> None:
    """Prints a model's configuration and a table of its weights, compared with another's if given."""
    loaded = ganjax.load(model, scale=scale)
    for name, value in {"kind": loaded.kind, **config.flat(loaded), "extras": list(loaded.extras)}.items():
        print(f"{name}: {value}")
    print(
        "\n" + ganjax.weights.table(loaded.params, ganjax.load(other, scale=scale).params if other else None)
    )


def convert(
    model: str,
    /,
    out: Path,
    layout: Literal["ganjax", "basicsr", "new", "old"] = "ganjax",
    alpha: float | None = None,
    scale: int | None = None,
) -> None:
    """Writes a model as .safetensors, an upscaler as .onnx, or face-vid2vid as its PyTorch port's .pth.tar.

    Args:
        model: A run folder, a .safetensors or .pth file, hf://owner/repo/file, or a name in `weights list`.
        out: The file to write.
        layout: The tensors' names. basicsr is for spandrel, chaiNNer and ComfyUI; new and old are ESRGAN's.
        alpha: Interpolates first between the model's PSNR generator (0) and its GAN generator (1).
        scale: The scale of a PyTorch checkpoint that could be x2 or x3.
    """
    from ganjax.esrgan.upscaling import prepare

    (loaded,) = _load([model], out, scale)
    loaded = loaded if alpha is None else prepare(loaded, alpha)
    require(layout == "ganjax" or out.suffix.lower() == ".safetensors", "--layout is for .safetensors files")
    if loaded.kind == "facevid" and out.suffix.lower() in (".tar", ".pth"):
        ganjax.facevid.save_for_pytorch(loaded, out)
    elif out.suffix.lower() == ".onnx":
        print(f"{files.shown(out)}: ONNX Runtime agrees to {ganjax.esrgan.save_onnx(loaded, out):.1g}")
    elif layout == "ganjax":
        loaded.save(out)
    else:
        ganjax.esrgan.save_for_pytorch(prepare(loaded), out, layout)


def average(models: list[str], /, out: Path, scale: int | None = None) -> None:
    """Writes the mean of the weights of models that have the same configuration."""
    require(models, "name at least one model")
    first, *others = _load(models, out, scale)
    first.average(others).save(out)


def interpolate(a: str, b: str, /, alpha: float, out: Path, scale: int | None = None) -> None:
    """Writes (1 - alpha) A + alpha B, weight by weight, for two models that have the same configuration."""
    first, second = _load([a, b], out, scale)
    first.interpolate(second, alpha).save(out)


def _load(specs: list[str], out: Path, scale: int | None) -> list["ganjax.weights.Model"]:
    jobs.reserve(out, catalog.files_of(specs))
    return [ganjax.load(spec, scale=scale) for spec in specs]


def main(args: list[str]) -> None:
    commands = {command.__name__: command for command in (show, convert, average, interpolate)}
    tyro.extras.subcommand_cli_from_dict({"list": list_models, **commands}, args=args, prog="ganjax weights")
