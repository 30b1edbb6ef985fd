"""Times every command and its library call, on a small input and on a large one.

A command runs with an empty compilation cache ("cold"), and again with that cache ("warm"). Its library call
runs twice in one process that has no cache. Times are in seconds, and all but that second call's
include imports.
"""

import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import tyro
from timing import GANJAX, run


class Case(NamedTuple):
    command: str
    call: str
    """With `g` for ganjax."""
    sizes: tuple[str, ...] = ("",)
    """What stands for @ in both."""


def _train(system: str, *sizes: str) -> Case:
    return Case(
        f"train {system} --data @ --steps 50 --workdir out",
        f"g.fit(g.recipe('{system}', data='@', steps=50), 'out')",
        sizes,
    )


def _evaluate(model: str, *sizes: str) -> Case:
    return Case(f"evaluate {model} --data @", f"g.evaluate(g.load('{model}'), '@')", sizes)


def _sample(model: str) -> Case:
    return Case(f"sample {model} --count @ --out out/x.png", f"g.sample(g.load('{model}'), @)", ("9", "640"))


_UPSCALE = "upscale @ --out out", "g.esrgan.upscale_files(g.load('compact-x4'), '@', 'out')"
_MODELS, _THUMBNAILS = ("compact-x4", "rrdb.safetensors"), ("thumbnails-500", "thumbnails-20000")
_ARRAYS, _TRACKS, _CLIPS = ("8x8-500.npy", "8x8-100000.npy"), ("1-min", "100-min"), ("clips-6", "clips-200")
CASES = {
    "help": Case("--help", ""),
    "recipes": Case("recipes", "g.catalog.recipes()"),
    "doctor": Case("doctor", ""),
    "upscale-photo": Case(*_UPSCALE, ("176x132", "2048x1536")),
    "upscale-video": Case(*_UPSCALE, ("96x64-10.mp4", "128x72-300.mp4")),
    "weights-show": Case("weights show @", "g.weights.table(g.load('@').params)", _MODELS),
    "weights-convert": Case(
        "weights convert @ --layout basicsr --out out/x.safetensors",
        "g.esrgan.save_for_pytorch(g.load('@'), 'out/x.safetensors', 'basicsr')",
        _MODELS,
    ),
    "weights-average": Case(
        "weights average @ @ @ --out out/x.safetensors",
        "g.load('@').average([g.load('@'), g.load('@')]).save('out/x.safetensors')",
        _MODELS,
    ),
    "weights-interpolate": Case(
        "weights interpolate @ @ --alpha 0.3 --out out/x.safetensors",
        "g.load('@').interpolate(g.load('@'), 0.3).save('out/x.safetensors')",
        _MODELS,
    ),
    "train-esrgan": _train("esrgan-demo", "photos-5", "photos-140"),
    "train-distaug": _train("distaug-demo", *_ARRAYS),
    "train-bigan": _train("bigan-demo", *_THUMBNAILS),
    "train-facevid": _train("facevid-demo", *_CLIPS),
    "cluster": Case("cluster @ --fps 30 --out out", "g.gmvae.cluster_files(['@'], 'out', fps=30)", _TRACKS),
    "find-lr": Case(
        "find-lr gmvae --data @ --fps 30 --out out/x.png",
        "g.training.rate_finder.sweep_recipe(g.recipe('gmvae', data='@', fps=30), g.load)",
        _TRACKS,
    ),
    "evaluate-esrgan": _evaluate("compact-x4", "photos-5", "photos-140"),
    "evaluate-distaug": _evaluate("distaug", "8x8-500.npy", "8x8-5000.npy"),
    "evaluate-bigan": _evaluate("bigan", *_THUMBNAILS),
    "evaluate-gmvae": _evaluate("gmvae", *_TRACKS),
    "evaluate-facevid": _evaluate("facevid", *_CLIPS),
    "sample-distaug": _sample("distaug"),
    "sample-bigan": _sample("bigan"),
    "encode": Case(
        "encode bigan @ --out out/x.npz",
        "g.bigan.encode_files(g.load('bigan'), '@', 'out/x.npz')",
        _THUMBNAILS,
    ),
    "anomalies": Case(
        "anomalies bigan @ --out out", "g.bigan.examine_files(g.load('bigan'), '@', 'out')", _THUMBNAILS
    ),
    "cluster-model": Case(
        "cluster @ --fps 30 --model gmvae --out out",
        "g.gmvae.cluster_files(['@'], 'out', fps=30, model=g.load('gmvae'))",
        _TRACKS,
    ),
    "animate": Case(
        "animate facevid --source 176x132/00000.jpg --driving @ --out out/x.mp4",
        "g.facevid.animate_file(g.load('facevid'), '176x132/00000.jpg', '@', 'out/x.mp4')",
        ("96x64-10.mp4", "1280x720-3000.mp4"),
    ),
}
_TWICE = """
import shutil, sys, time
times = []
for _ in range(2):
    shutil.rmtree("out", ignore_errors=True)
    start = time.perf_counter()
    import {modules}, ganjax as g
    {call}
    times.append(time.perf_counter() - start)
print(*times)
"""


def _write_inputs() -> None:
    import inputs
    import jax
    import numpy as np

    import ganjax

    for name, shape in {
        "176x132": (1, 132, 176),
        "2048x1536": (1, 1536, 2048),
        "photos-5": (5, 400, 500),
        "photos-140": (140, 400, 500),
        **{name: (int(name.partition("-")[2]), 24, 24) for name in _THUMBNAILS},
    }.items():
        inputs.write_pictures(Path(name), inputs.patches(*shape))
    for count in (500, 5000, 100_000):
        np.save(f"8x8-{count}.npy", np.stack(list(inputs.patches(count, 8, 8)))[..., :1])
    for width, height, frames in ((96, 64, 10), (128, 72, 300), (1280, 720, 3000)):
        inputs.write_video(Path(f"{width}x{height}-{frames}.mp4"), frames, height, width)
    for count in (6, 200):
        for i in range(count):
            inputs.write_video(Path(f"clips-{count}", f"{i}.mp4"), 30, 120, 160, seed=i)
    for minutes in (1, 100):
        inputs.write_tracks(Path(f"{minutes}-min"), 1, minutes)

    rrdb = ganjax.esrgan.RRDB()
    params = jax.jit(rrdb.init)(jax.random.key(0), np.zeros((1, 8, 8, 3)))["params"]
    ganjax.esrgan.Upscaler(generator=rrdb, params={"generator": params}).save("rrdb.safetensors")
    for system, settings in {
        "distaug": {"data": _ARRAYS[0]},
        "bigan": {"data": _THUMBNAILS[0]},
        "gmvae": {"data": _TRACKS[0], "fps": 30},
        "facevid": {"data": _CLIPS[0]},
    }.items():
        ganjax.fit(ganjax.recipe(f"{system}-demo", steps=50, **settings), system)


def main(folder: Path, /, cases: tuple[str, ...] = tuple(CASES), library: bool = True) -> None:
    """Prints a row for each case and size.

    Args:
        folder: For the inputs, which are written if it is new.
        cases: By default, all.
        library: Whether to time the library calls too.
    """
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    if new:
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
            pool.submit(_write_inputs).result()
    print("| Case | Input | Cold | Warm | Peak GB, warm | Library, first | Again |\n" + "|---" * 7 + "|")
    for name in cases:
        for size in CASES[name].sizes:
            command, call = (text.replace("@", size) for text in CASES[name][:2])
            shutil.rmtree("cache", ignore_errors=True)
            runs = []
            for _ in range(2):
                shutil.rmtree("out", ignore_errors=True)
                runs.append(run(*GANJAX, *command.split(), JAX_COMPILATION_CACHE_DIR="cache"))
            times = ["", ""]
            if library and call:
                modules = "ganjax" + "".join(
                    f".{m}" for m in ("catalog", "training.rate_finder") if m in call
                )
                output = run(sys.executable, "-c", _TWICE.format(call=call, modules=modules)).output
                times = [f"{float(seconds):.2f}" for seconds in output.split()]
            cells = name, size, *(f"{r.seconds:.2f}" for r in runs), f"{runs[1].gigabytes:.2f}", *times
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
