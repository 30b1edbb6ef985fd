import json

import tyro

import ganjax


def evaluate(
    model: str, /, data: str, low: str | None = None, scale: int | None = None, alpha: float | None = None
) -> None:
    """Prints a model's scores as one JSON object.

    Args:
        model: A run folder, a .safetensors or .pth file, hf://owner/repo/file, compact-x4 or bicubic.
        data: A folder of true pictures or fields, or an .npy or .npz stack.
        low: A folder of their small partners. By default they are shrunk as MATLAB does.
        scale: The scale of bicubic (4 unless told), or of a PyTorch checkpoint that could be x2 or x3.
        alpha: For a model with both generators: 0 is the PSNR one, 1 the GAN one (the default).
    """
    from ganjax.esrgan.upscaling import prepare

    print(json.dumps(ganjax.evaluate(prepare(ganjax.load(model, scale=scale), alpha), data, low=low)))


def main(args: list[str]) -> None:
    tyro.cli(evaluate, args=args, prog="ganjax evaluate")
