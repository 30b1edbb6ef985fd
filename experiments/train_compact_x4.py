"""Trains the model that ganjax ships, compact-x4, from CC0 and public-domain material alone."""

from pathlib import Path

import free_pictures
import tyro

import ganjax
from ganjax.esrgan import Compact, UNetDiscriminator
from ganjax.losses.adversarial import logistic
from ganjax.losses.perceptual import Perceptual


def main(
    workdir: Path,
    validation: str,
    vgg16: str | None = None,
    pictures: int = 2400,
    collages: float = 0.6,
    psnr_steps: int = 40_000,
    gan_steps: int = 4000,
) -> None:
    """Writes WORKDIR/compact-x4.safetensors.

    Args:
        workdir: For the data and the two runs.
        validation: A folder of photos that picks the PSNR stage's checkpoint. Nothing is learnt from them.
        vgg16: The perceptual network's weights, if not the hub's.
        pictures: How many 256x256 training pictures to make.
        collages: The fraction of them that is synthetic.
        psnr_steps: Steps with the L1 loss.
        gan_steps: Adversarial steps, on the photos alone.
    """
    shared = {"validation": validation, "batch_size": 32, "log_every": 500}
    psnr = ganjax.recipe(
        "esrgan-compact",
        data=free_pictures.write(workdir / "mixed.npy", pictures, collages),
        psnr__generator=Compact(width=48, depth=16),
        psnr__steps=psnr_steps,
        gan__steps=0,
        **shared,
    )
    model = ganjax.fit(psnr, workdir / "psnr")
    print("PSNR generator:", ganjax.evaluate(model, validation), flush=True)
    if gan_steps:
        gan = ganjax.recipe(
            "esrgan-finetune",
            data=free_pictures.write(workdir / "photos.npy", pictures // 4, collages=0),
            init=workdir / "psnr",
            steps=gan_steps,
            learning_rate=2e-4,
            discriminator=UNetDiscriminator(width=32),
            adversarial_loss=logistic,
            adversarial_weight=0.05,
            pixel_weight=1.0,
            perceptual=Perceptual("vgg16", vgg16, levels=(0.1, 0.1, 1.0, 1.0, 1.0)),
            perceptual_weight=0.3,
            eval_every=gan_steps,
            **shared | {"batch_size": 16},
        )
        model = ganjax.fit(gan, workdir / "gan")
        print("GAN generator:", ganjax.evaluate(model, validation))
    model.save(workdir / "compact-x4.safetensors")


if __name__ == "__main__":
    tyro.cli(main)
