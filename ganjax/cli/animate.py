from pathlib import Path

import tyro

import ganjax
from ganjax.cli.batch import finish
from ganjax.io.video import CodecName


def animate(
    model: str,
    /,
    source: Path,
    driving: Path,
    out: Path,
    absolute: bool = False,
    start: int | None = None,
    movement: float = 1.0,
    adapt_scale: bool = False,
    yaw: float | None = None,
    pitch: float | None = None,
    roll: float | None = None,
    save_keypoints: Path | None = None,
    codec: CodecName | None = None,
    crf: int | None = None,
) -> int:
    """Moves a picture as a video moves. Animate only people who have agreed to it.

    Args:
        model: A run folder, a .safetensors file, or a .pth.tar checkpoint of the PyTorch port.
        source: The picture. Its middle square is used.
        driving: A video, a folder of frames, a strip of frames, or keypoints saved earlier.
        out: The video or animation to write, with the driver's timing and sound.
        absolute: Takes the driver's pose, and not only its changes.
        start: The driver's frame that stands for the source. By default, the one most like it.
        movement: Scales the motion.
        adapt_scale: Also scales it by the size of the source's keypoints over the driver's.
        yaw: Holds this angle, in degrees. Models are best within 45.
        pitch: Likewise, within 20.
        roll: Likewise, within 20.
        save_keypoints: An .npz file for the driver's motion, to give as --driving later.
        codec: By default, the most widely played one that the container takes.
        crf: The constant rate factor: lower is better and larger.
    """
    transfer = {"relative": not absolute, "start": start, "movement": movement, "adapt_scale": adapt_scale}
    view = {"yaw": yaw, "pitch": pitch, "roll": roll}
    report = ganjax.facevid.animate_file(
        ganjax.load(model),
        source,
        driving,
        out,
        save_keypoints=save_keypoints,
        codec=codec,
        crf=crf,
        **transfer,
        **view,
    )
    return finish(report, [out])


def main(args: list[str]) -> int:
    return tyro.cli(animate, args=args, prog="ganjax animate")
