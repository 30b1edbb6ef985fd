import av
import numpy as np
from PIL import Image

from ganjax.io import video
from ganjax.io.video import Encoding

COLOUR = (200, 40, 90)


def frames_of(path):
    with av.open(path) as reader:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in reader.decode(video=0)]


def first_frame(path):
    with av.open(path) as reader:
        return next(reader.decode(video=0))


def read(path):
    with video.open(path) as opened:
        return np.array(list(opened.frames()))


def copy(source, name="out.mp4", **encoding):
    video.transform(source, source.with_name(name), lambda frames: frames, Encoding(**encoding))
    return source.with_name(name)


def moving(count=20):
    """A textured picture with a bar whose place tells the frame's number."""
    frames = np.tile(np.random.default_rng(0).integers(0, 60, (48, 64, 1), np.uint8), (count, 1, 1, 3))
    for number, frame in enumerate(frames):
        frame[:, number : number + 8] = 255
    return frames


def numbers(frames):
    return [int((frame[24, :, 1] > 160).argmax()) for frame in frames]


def flat(y, u, v, height=48, width=64, dtype=np.uint8):
    frame = av.VideoFrame(width, height, "yuv444p" if dtype == np.uint8 else "yuv420p10le")
    for plane, value in zip(frame.planes, (y, u, v), strict=True):
        np.frombuffer(plane, dtype)[:] = value
    return frame


def make(path, frames, codec="libx264", options=None, *, sounds=(), muxing=None, prepare=None, **context):
    """Uses PyAV alone. Each of `sounds` is (codec, layout, language); channel n hums at 200 n."""
    frames = [av.VideoFrame.from_ndarray(f, "rgb24") if isinstance(f, np.ndarray) else f for f in frames]
    with av.open(path, "w", container_options=muxing) as writer:
        stream = writer.add_stream(codec, 25, options, width=frames[0].width, height=frames[0].height)
        for name, value in context.items():
            setattr(stream.codec_context, name, value)
        if prepare:
            prepare(stream)
        work = [(stream, frames)]
        for name, layout, language in sounds:
            track = writer.add_stream(name, 48000, layout=layout, bit_rate=192_000)
            track.metadata["language"] = language
            pitches = 200 * np.arange(1, 1 + av.AudioLayout(layout).nb_channels)
            tones = 0.2 * np.sin(2 * np.pi * np.outer(pitches, np.arange(1920 * len(frames)) / 48000))
            sound = av.AudioFrame.from_ndarray(tones.astype(np.float32), "fltp", layout)
            sound.sample_rate, sound.pts = 48000, 0
            work.append((track, [sound]))
        writer.start_encoding()
        for track, items in work:
            writer.mux([packet for item in [*items, None] for packet in track.encode(item)])
    return path


def sound_of(path, track=0):
    """Its start in seconds, and its samples by channel."""
    with av.open(path) as reader:
        planar = av.AudioResampler("fltp")
        frames = [out for frame in reader.decode(audio=track) for out in planar.resample(frame)]
        return frames[0].time, np.concatenate([frame.to_ndarray() for frame in frames], 1)


def pitches(samples):
    return np.abs(np.fft.rfft(samples, 48000)).argmax(-1)


B_FRAMES = {"bf": "2", "g": "8"}


CLIPS = {
    "h264.mp4": ("libx264", {"g": "8"}, "aac"),
    "open_gop.mkv": ("libx264", {"x264-params": "keyint=8:open-gop=1:b-adapt=0:scenecut=0"}, "flac"),
    "refresh.mp4": ("libx264", {"x264-params": "keyint=8:intra-refresh=1"}, "aac"),
    "h264.avi": ("libx264", {"g": "8"}, "pcm_s16le"),
    "mpeg4.avi": ("mpeg4", B_FRAMES, "pcm_s16le"),
    "camera.mts": ("libx264", {"g": "8"}, "ac3"),
    "dvd.vob": ("mpeg2video", B_FRAMES, "mp2"),
    "studio.mxf": ("mpeg2video", B_FRAMES, "pcm_s16le"),
    "old.wmv": ("wmv2", {"g": "8"}, "wmav2"),
    "old.flv": ("libx264", {"g": "8"}, "aac"),
    "bare.h264": ("libx264", {"g": "8"}, None),
}


def clip(folder, name, count=20, **more):
    codec, options, sound = CLIPS[name]
    return make(
        folder / name, moving(count), codec, options, sounds=[(sound, "mono", "eng")] if sound else (), **more
    )


def sticker(path, **options):
    """A square that moves over a clear background. But for a GIF's, the third frame is opaque."""
    frames = np.zeros((4, 32, 32, 4), np.uint8)
    frames[2] = 0 if path.suffix == ".gif" else (0, 0, 255, 255)
    for number, frame in enumerate(frames):
        frame[8:24, 4 * number : 4 * number + 16] = (*COLOUR, 255)
    first, *rest = map(Image.fromarray, frames)
    options |= {".gif": {"disposal": 2}, ".webp": {"lossless": True}}.get(path.suffix, {})
    first.save(path, save_all=True, append_images=rest, duration=[100, 40, 200, 500], **options)
    return frames
