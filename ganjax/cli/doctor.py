import importlib.metadata
import platform

import tyro


def doctor() -> None:
    """Prints the devices, the versions, and which fast paths are on."""
    import jax

    from ganjax.kernels import selection
    from ganjax.nn.compute import Compute

    def version(package: str) -> str:
        return next(
            (found.version for found in importlib.metadata.distributions(name=package)), "not installed"
        )

    how, obstacle = Compute.choose(), selection.obstacle() or selection.failure()
    upscaling = Compute.choose(allow_float16=True).dtype
    facts = {
        "python": platform.python_version(),
        **{
            name: version(name)
            for name in ("ganjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "av")
        },
        "devices": f"{jax.device_count()} x {jax.devices()[0].device_kind} ({how.platform})",
        "precision": how.dtype
        + f", and {upscaling} to upscale with networks that support it" * (upscaling != how.dtype)
        + " (float32 for data of more than 8 bits)" * (upscaling != "float32"),
        "fused kernels": f"off, so XLA runs: {obstacle}" if obstacle else "on",
        "CUDA graphs": "on" if how.platform == "gpu" else "off",
        "Winograd": "on" if how.platform == "cpu" else "off",
        "8-bit upscaling": "on, for calibrated models" if how.int8 else "off",
        "compilation cache": jax.config.values["jax_compilation_cache_dir"] or "off",
    }
    for name, fact in facts.items():
        print(f"{name:19}{fact}")


def main(args: list[str]) -> None:
    tyro.cli(doctor, args=args, prog="ganjax doctor")
