"""The runtimes that a user could upscale with instead, and the plain script that they would write.

    python runtimes.py RUNTIME EXPORTED INPUT_FOLDER OUTPUT_FOLDER

EXPORTED is a folder with model.safetensors in BasicSR's layout, and model.onnx. Each runtime has its default
settings, unless its name says otherwise. They need the `peers` and `runtimes` extras.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

Upscale = Callable[[np.ndarray], np.ndarray]
"""From uint8 (height, width, 3) to the same."""
NAMES = (
    *("pytorch", "pytorch-channels-last", "pytorch-bfloat16", "onnxruntime"),
    *("openvino", "openvino-float32", "openvino-int8"),
)


def load(name: str, exported: Path, example: np.ndarray | None = None) -> Upscale:
    """One of `NAMES`. OpenVINO's 8-bit model is calibrated on the example."""
    if name.startswith("pytorch"):
        return _pytorch(name, exported / "model.safetensors")
    if name == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(exported / "model.onnx", providers=["CPUExecutionProvider"])
        return lambda pixels: _to_pixels(session.run(None, {"input": _to_batch(pixels)})[0])

    sys.modules["openvino_telemetry"] = None  # or it would report its use over the network
    import openvino

    model = openvino.Core().read_model(exported / "model.onnx")
    if name == "openvino-int8":
        import nncf

        model = nncf.quantize(model, nncf.Dataset([_to_batch(example[:64, :64])]), subset_size=1)
    settings = {"INFERENCE_PRECISION_HINT": "f32"} if name == "openvino-float32" else {}
    compiled = openvino.compile_model(model, "CPU", settings)
    return lambda pixels: _to_pixels(compiled(_to_batch(pixels))[0])


def _to_batch(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None]) / np.float32(255)


def _to_pixels(batch: np.ndarray) -> np.ndarray:
    return np.stack((255 * batch[0].clip(0, 1)).round().astype(np.uint8), -1)


def _pytorch(name: str, file: Path) -> Upscale:
    import torch
    from spandrel import ModelLoader

    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    dtype = torch.bfloat16 if name == "pytorch-bfloat16" else dtype
    layout = torch.contiguous_format if name == "pytorch" else torch.channels_last
    network = ModelLoader().load_from_file(file).model.eval().to(device, dtype, memory_format=layout)

    @torch.no_grad()
    def upscale(pixels: np.ndarray) -> np.ndarray:
        x = torch.tensor(pixels, device=device)[None].permute(0, 3, 1, 2).to(dtype) / 255
        y = network(x.contiguous(memory_format=layout))[0].clamp(0, 1).mul(255).round().byte()
        return y.permute(1, 2, 0).contiguous().cpu().numpy()

    return upscale


def _upscale_video(upscale: Upscale, source: Path, target: Path) -> None:
    """H.264 with the preset and the quality that ganjax uses."""
    import av

    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = None
        for frame in reader.decode(video=0):
            large = av.VideoFrame.from_ndarray(upscale(frame.to_ndarray(format="rgb24")), "rgb24")
            if stream is None:
                rate, options = reader.streams.video[0].average_rate, {"preset": "veryfast", "crf": "17"}
                stream = writer.add_stream("libx264", rate, options, width=large.width, height=large.height)
            writer.mux(stream.encode(large))
        writer.mux(stream.encode())


def main(name: str, exported: Path, folder: Path, out: Path) -> None:
    upscale = load(name, exported)
    out.mkdir(exist_ok=True)
    for path in sorted(folder.iterdir()):
        if path.suffix == ".mp4":
            _upscale_video(upscale, path, out / path.name)
        else:
            large = upscale(np.asarray(Image.open(path).convert("RGB")))
            Image.fromarray(large).save(out / f"{path.stem}.png")


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
