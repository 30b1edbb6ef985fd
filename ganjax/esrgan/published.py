"""Other people's upscalers that go by name. Each is downloaded once, from its authors' address."""

from typing import NamedTuple

from ganjax.io.downloads import Download


class Published(NamedTuple):
    name: str
    scale: int
    use: str
    licence: str
    download: Download


_REAL_ESRGAN = "https://github.com/xinntao/Real-ESRGAN/releases/download"
MODELS = (
    Published(
        "realesr-general-x4v3",
        4,
        "Photos; small, removes noise",
        "BSD-3-Clause",
        Download(
            f"{_REAL_ESRGAN}/v0.2.5.0/realesr-general-x4v3.pth",
            "8dc7edb9ac80ccdc30c3a5dca6616509367f05fbc184ad95b731f05bece96292",
        ),
    ),
    Published(
        "realesr-general-wdn-x4v3",
        4,
        "Photos; small, keeps more noise",
        "BSD-3-Clause",
        Download(
            f"{_REAL_ESRGAN}/v0.2.5.0/realesr-general-wdn-x4v3.pth",
            "1641f8c4464b9f097c9fdda5589273713f67cf59f3d909e0bd688f0cee269dca",
        ),
    ),
    Published(
        "realesr-animevideov3",
        4,
        "Animation; small",
        "BSD-3-Clause",
        Download(
            f"{_REAL_ESRGAN}/v0.2.5.0/realesr-animevideov3.pth",
            "b8a8376811077954d82ca3fcf476f1ac3da3e8a68a4f4d71363008000a18b75d",
        ),
    ),
    Published(
        "RealESRGAN_x4plus",
        4,
        "Photos; RRDB",
        "BSD-3-Clause",
        Download(
            f"{_REAL_ESRGAN}/v0.1.0/RealESRGAN_x4plus.pth",
            "4fa0d38905f75ac06eb49a7951b426670021be3018265fd191d2125df9d682f1",
        ),
    ),
    Published(
        "RealESRGAN_x2plus",
        2,
        "Photos; RRDB",
        "BSD-3-Clause",
        Download(
            f"{_REAL_ESRGAN}/v0.2.1/RealESRGAN_x2plus.pth",
            "49fafd45f8fd7aa8d31ab2a22d14d91b536c34494a5cfe31eb5d89c2fa266abb",
        ),
    ),
    Published(
        "RealESRGAN_x4plus_anime_6B",
        4,
        "Drawings; RRDB",
        "BSD-3-Clause",
        Download(
            f"{_REAL_ESRGAN}/v0.2.2.4/RealESRGAN_x4plus_anime_6B.pth",
            "f872d837d3c90ed2e05227bed711af5671a6fd1c9f7d7e91c911a61f155e99da",
        ),
    ),
    Published(
        "BSRGAN",
        4,
        "Damaged photos; RRDB",
        "Apache-2.0",
        Download(
            "https://github.com/cszn/KAIR/releases/download/v1.0/BSRGAN.pth",
            "5d505a0766160921e0388d76e1ddf08cb114303990f9080432bf2b1c988b1c54",
        ),
    ),
    Published(
        "SwinIR-M_x4_GAN",
        4,
        "Photos; SwinIR",
        "Apache-2.0",
        Download(
            "https://github.com/JingyunLiang/SwinIR/releases/download/v0.0/"
            "003_realSR_BSRGAN_DFO_s64w8_SwinIR-M_x4_GAN.pth",
            "b9afb61e65e04eb7f8aba5095d070bbe9af28df76acd0c9405aeb33b814bcfc6",
        ),
    ),
)


def named(name: str) -> Published | None:
    """The model with this name, in any case."""
    return next((model for model in MODELS if model.name.casefold() == name.casefold()), None)
