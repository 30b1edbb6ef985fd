"""Do clips that the ffmpeg program writes with its defaults come through `ganjax upscale` unharmed?

    python -m experiments.video_formats

Each is two seconds of a pan over a photo, with a beep after one second. It is enlarged twice, bicubically.
ffmpeg and ffprobe, not ganjax, then read both files. Exits 1 if a clip is not as it should be.
"""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from ganjax import cli
from ganjax.data import pictures

CLIPS = {
    "a.mp4": [],
    "b.mov": ["-c:v", "prores"],
    "c.mkv": ["-c:v", "libx265", "-x265-params", "log-level=none"],
    "d.webm": [],
    "e.avi": [],
    "f.mpg": [],
    "g.ts": [],
    "h.wmv": [],
    "i.flv": [],
    "j.mxf": [],
}
"""The options name a codec, where it is not the container's default."""
HEIGHT, WIDTH, SCALE, BLOCK, RATE = 144, 192, 2, 16, 48000


def run(*command: object) -> bytes:
    return subprocess.run([*map(str, command), "-v", "error"], capture_output=True, check=True).stdout


def make(path: Path, photo: Path, options: list[str]) -> None:
    pan = f"crop={WIDTH}:{HEIGHT}:100+2*n:60"
    beep = f"aevalsrc='0.5*sin(2*PI*440*t)*between(t,1,1.5)':s={RATE}:d=2"
    pixels = [] if "prores" in options else ["-pix_fmt", "yuv420p"]
    sound = ["-ar", "44100"] if path.suffix == ".flv" else []  # it has no 48 kHz
    inputs = ["-loop", 1, "-t", 2, "-i", photo, "-f", "lavfi", "-i", beep]
    run("ffmpeg", *inputs, "-vf", pan, *pixels, *sound, *options, path)


def codecs(path: Path) -> str:
    streams = json.loads(run("ffprobe", "-of", "json", "-show_streams", path))["streams"]
    return ", ".join(s["codec_name"] for s in sorted(streams, key=lambda s: s["codec_type"], reverse=True))


def times(path: Path, kind: str) -> np.ndarray:
    """Of the frames. ffprobe gives none for the last of some formats, which then follows at the same pace."""
    entries = "frame=best_effort_timestamp_time"
    frames = json.loads(
        run("ffprobe", "-of", "json", "-select_streams", kind, "-show_entries", entries, path)
    )
    found = [float(frame.get("best_effort_timestamp_time", "nan")) for frame in frames["frames"]]
    return np.array([*found[:-1], 2 * found[-2] - found[-3] if np.isnan(found[-1]) else found[-1]])


def colours(path: Path, scale: int) -> np.ndarray:
    """The mean of each block of each frame."""
    convert = ["-vsync", "passthrough", "-sws_flags", "bicubic+accurate_rnd+full_chroma_int"]
    raw = run("ffmpeg", "-i", path, *convert, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    shape = (-1, HEIGHT // BLOCK, BLOCK * scale, WIDTH // BLOCK, BLOCK * scale, 3)
    return np.frombuffer(raw, np.uint8).reshape(shape).mean((2, 4))


def beep(path: Path) -> np.ndarray:
    """When it starts and ends, in seconds after the first frame."""
    samples = np.frombuffer(run("ffmpeg", "-i", path, "-ac", 1, "-ar", RATE, "-f", "f32le", "-"), np.float32)
    return np.flatnonzero(abs(samples) > 0.25)[[0, -1]] / RATE + times(path, "a")[0] - times(path, "v")[0]


def main(folder: Path) -> bool:
    Image.fromarray(pictures.photo("astronaut.png")).save(photo := folder / "photo.png")
    print("| Input | Its codecs | Output's | Frames | Times, ms | Sound, ms | Colours, of 255 |")
    print("|---" * 7 + "|")
    passed = True
    for name, options in CLIPS.items():
        make(source := folder / name, photo, options)
        out = folder / f"{source.stem}_large.mp4"
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(["upscale", str(source), "--out", str(out), "--model", "bicubic", "--scale", str(SCALE)])
        before, after = times(source, "v"), times(out, "v")
        timing = 1000 * abs((after - after[0]) - (before - before[0])).max()
        sound = 1000 * abs(beep(out) - beep(source)).max()
        colour = abs(colours(out, SCALE) - colours(source, 1)).max()
        figures = f"{len(after)} of {len(before)} | {timing:.1f} | {sound:.1f} | {colour:.1f}"
        print(f"| `{source.suffix}` | {codecs(source)} | {codecs(out)} | {figures} |", flush=True)
        passed &= timing <= 1 and sound <= 20 and colour <= 3
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
