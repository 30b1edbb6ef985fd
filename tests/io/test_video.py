import itertools
import json
import struct
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageSequence

import ganjax
from ganjax import cli
from ganjax.io import video
from ganjax.io.video import Encoding, Timeline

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


@pytest.mark.parametrize("name", CLIPS)
def test_every_container_keeps_its_frames_times_and_sound(tmp_path, name):
    source = clip(tmp_path, name)
    assert video.is_video(source)
    times, frames = zip(*frames_of(out := copy(source)), strict=True)
    assert numbers(frames) == list(range(20))
    np.testing.assert_allclose(times, np.arange(20) / 25, atol=1e-3)
    if CLIPS[name][2]:
        start, samples = sound_of(out)
        assert pitches(samples) == pytest.approx([200], abs=2)
        assert start + samples.shape[1] / 48000 == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("name", [*CLIPS, "interlaced.mp4", "animated.gif"])
def test_random_access_gives_the_frame_that_streaming_gives(tmp_path, name):
    if name == "animated.gif":
        video.write(tmp_path / name, moving(), Timeline.steady(20))
    elif name == "interlaced.mp4":
        make(tmp_path / name, moving(), options={"flags": "+ildct+ilme", "g": "8"})
    else:
        clip(tmp_path, name)
    with video.open(tmp_path / name) as opened:
        index = opened.index()
    order = np.random.default_rng(0).permutation(20)
    with video.open(tmp_path / name) as opened:
        assert len(index) == 20
        np.testing.assert_array_equal(opened.pick(index, order), read(tmp_path / name)[order])


def test_joined_recordings_play_one_after_the_other(tmp_path):
    (joined := tmp_path / "joined.ts").write_bytes(2 * clip(tmp_path, "camera.mts").read_bytes())
    times, frames = zip(*frames_of(out := copy(joined)), strict=True)
    assert numbers(frames) == 2 * list(range(20))
    np.testing.assert_allclose(times, np.arange(40) / 25, atol=1e-3)
    assert sound_of(out)[1].shape[1] / 48000 == pytest.approx(1.6, abs=0.08)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *itertools.product([".mp4"], ["h264", "hevc", "av1"]),
        (".webm", "vp9"),
        (".mov", "prores"),
        (".mkv", "ffv1"),
    ],
)
def test_each_codec_keeps_colours_and_a_varying_rate(tmp_path, suffix, codec):
    timeline = Timeline(Fraction(10), Fraction(1, 100), [0, 4, 20, 24], 16)
    frames = np.full((4, 64, 64, 3), COLOUR, np.uint8)
    video.write(out := tmp_path / f"out{suffix}", frames, timeline, Encoding(codec))
    with av.open(out) as reader:
        assert (reader.streams.video[0].codec_context.codec.canonical_name, reader.duration) == (
            codec,
            400_000,
        )
    times, found = zip(*frames_of(out), strict=True)
    assert times == (0, 0.04, 0.2, 0.24)
    np.testing.assert_allclose(found, frames, atol=3)


def test_crf_trades_size_for_quality(tmp_path):
    source = make(tmp_path / "in.mkv", moving(4), "ffv1")
    good, small = (copy(source, f"{crf}.mp4", crf=crf) for crf in (5, 40))
    errors = [np.abs(read(path) - read(source).astype(int)).mean() for path in (good, small)]
    assert errors[0] < 1 < 5 < errors[1] and good.stat().st_size > 2 * small.stat().st_size


@pytest.mark.parametrize(
    ("name", "encoding", "message"),
    [
        ("out.avi", {}, "must end in one of .mp4"),
        ("out.webm", {"codec": "h264"}, "a video in h264 must end in"),
        ("out.mp4", {"crf": 60}, "from 1 to 51"),
        ("out.mov", {"codec": "prores", "crf": 20}, "prores has no --crf"),
    ],
)
def test_impossible_choices_are_refused(tmp_path, name, encoding, message):
    with pytest.raises(ganjax.UserError, match=message):
        video.write(tmp_path / name, moving(1), Timeline.steady(1), Encoding(**encoding))
    assert not list(tmp_path.iterdir())


def test_the_default_is_what_players_take_at_that_size(tmp_path):
    def chosen(height, width, **encoding):
        frame = np.broadcast_to(np.uint8(0), (height, width, 3))
        return Encoding(**encoding).choose(tmp_path / "out.mp4", frame, Fraction(25)).encoder

    assert [chosen(2160, 3840), chosen(3840, 2160), chosen(4320, 7680)] == ["libx264", "libx264", "libx265"]
    with pytest.raises(ganjax.UserError, match=r"past 8K.*--codec h264"):
        chosen(8640, 15360)
    assert chosen(8640, 15360, codec="h264") == "libx264"
    video.write(tmp_path / "odd.mp4", np.full((1, 47, 63, 3), COLOUR, np.uint8), Timeline.steady(1))
    assert first_frame(tmp_path / "odd.mp4").format.name == "yuv420p"
    np.testing.assert_allclose(read(tmp_path / "odd.mp4"), np.full((1, 48, 64, 3), COLOUR), atol=3)


def test_chroma_is_interpolated_where_it_was_sampled(tmp_path):
    planes = np.full((48, 32), 128, np.uint8)
    planes[40:] = np.tile(64 + 8 * np.arange(16), 2)  # Cr rises by 4 a pixel, from the first column
    source = make(tmp_path / "in.mp4", [av.VideoFrame.from_ndarray(planes, "yuv420p")], options={"qp": "0"})
    red = 255 / 219 * 112 + 1.402 * 255 / 224 * (4 * np.arange(32) - 64)
    np.testing.assert_allclose(read(source)[0, 16, 4:-4, 0], red[4:-4], atol=1)


@pytest.mark.parametrize(
    ("size", "tags", "rgb"),
    [
        ((720, 1280), {}, (31, 192, 69)),
        ((480, 720), {}, (44, 218, 72)),
        ((480, 720), {"colorspace": 1}, (31, 192, 69)),
        ((720, 1280), {"colorspace": 6, "color_range": 2}, (51, 204, 77)),
    ],
)
def test_the_matrix_is_the_stated_one_or_else_a_players_guess(tmp_path, size, tags, rgb):
    source = make(tmp_path / "in.mkv", [flat(144, 90, 62, *size)], "ffv1", pix_fmt="yuv444p", **tags)
    np.testing.assert_allclose(read(source)[0, 9, 9], rgb, atol=1)
    np.testing.assert_allclose(frames_of(copy(source))[0][1][9, 9], rgb, atol=3)


@pytest.mark.parametrize(("turns", "mirrored"), list(itertools.product(range(4), (False, True))))
def test_rotation_and_mirroring_are_applied(tmp_path, turns, mirrored):
    def orient(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    picture = np.zeros((48, 64, 3), np.uint8)
    picture[:16, :32] = 255
    source = make(tmp_path / "in.mp4", [picture], prepare=orient, sample_aspect_ratio=Fraction(32, 27))
    shown = np.rot90(picture, turns)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(frames_of(out := copy(source))[0][1] > 128, shown > 128)
    with av.open(out) as reader:
        assert reader.streams.video[0].sample_aspect_ratio == Fraction(32, 27) ** (-1) ** turns


def test_a_containers_crop_is_applied(tmp_path):
    content = make(tmp_path / "whole.mov", moving(1)).read_bytes()
    box = struct.pack(">I4s8i", 40, b"clap", 56, 1, 40, 1, 0, 1, 0, 1)
    at = content.rindex(b"avcC") - 4
    content = bytearray(content[:at] + box + content[at:])
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        start = content.index(parent, content.rindex(b"moov")) - 4
        content[start : start + 4] = (int.from_bytes(content[start : start + 4]) + 40).to_bytes(4)
    (tmp_path / "cropped.mov").write_bytes(content)
    np.testing.assert_array_equal(read(tmp_path / "cropped.mov"), read(tmp_path / "whole.mov")[:, 4:-4, 4:-4])


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_each_field_of_interlaced_video_becomes_a_frame(tmp_path, order):
    fields, woven, first = moving(40)[::4] // 255 * 255, np.empty((5, 48, 64, 3), np.uint8), order == "bff"
    woven[:, first::2], woven[:, 1 - first :: 2] = fields[::2, first::2], fields[1::2, 1 - first :: 2]
    frames = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in woven]
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(frames[0], time_base=Fraction(1, 25)),
        graph.add("setfield", order),
        graph.add("buffersink"),
    )
    frames = [graph.push(frame) or graph.pull() for frame in frames]
    source = make(tmp_path / "in.mp4", frames, options={"crf": "5", "flags": "+ildct+ilme"})
    times, found = zip(*frames_of(copy(source)), strict=True)
    np.testing.assert_allclose(times, np.arange(10) / 50)
    np.testing.assert_array_equal(np.array(found)[1:-1, 4:-4] > 128, fields[1:-1, 4:-4] > 128)


@pytest.fixture
def hdr(tmp_path):
    light = (
        "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1):max-cll=900,300"
    )
    tags = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 16}
    frames = [flat(y, 490, 541, 64, 64, np.uint16) for y in (501, 502, 503)]
    for frame in frames:
        frame.colorspace, frame.color_primaries, frame.color_trc = 9, 9, 16
    return make(
        tmp_path / "in.mp4", frames, "libx265", {"x265-params": f"log-level=none:lossless=1:{light}"}, **tags
    )


def test_hdr_keeps_its_ten_bits_and_its_tags(hdr):
    before, after = first_frame(hdr), first_frame(out := copy(hdr, crf=0))
    tags = after.format.name, after.colorspace, after.color_primaries, after.color_trc
    assert tags == ("yuv420p10le", 9, 9, 16) and b"hvc1" in out.read_bytes()
    for name in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(after.side_data[name]) == bytes(before.side_data[name])
    with av.open(out) as reader:
        values = [[np.frombuffer(plane, np.uint16)[9] for plane in f.planes] for f in reader.decode(video=0)]
    assert values == [[y, 490, 541] for y in (501, 502, 503)]


def test_hdr_is_tone_mapped_for_a_codec_of_eight_bits(hdr):
    frame = first_frame(copy(hdr, codec="h264"))
    assert (frame.format.name, frame.colorspace, frame.color_primaries, frame.color_trc) == (
        "yuv420p",
        1,
        1,
        1,
    )
    red, green, blue = frame.to_ndarray(format="rgb24")[9, 9].astype(int)
    assert red > 160 and red - blue > 50 and red > green > blue  # its bare numbers are (139, 124, 115)


@pytest.mark.parametrize(
    ("suffix", "codecs"),
    [(".mkv", ["aac", "eac3", "pcm_s16le"]), (".mp4", ["aac", "eac3", "aac"]), (".webm", ["opus"] * 3)],
)
def test_sound_keeps_its_channels_and_languages(tmp_path, suffix, codecs):
    sounds = [("aac", "stereo", "jpn"), ("eac3", "5.1(side)", "eng"), ("pcm_s16le", "5.1", "fin")]
    out = copy(source := make(tmp_path / "in.mkv", moving(12), sounds=sounds), f"out{suffix}")
    with av.open(out) as reader:
        found = [(s.codec_context.name, s.codec_context.channels, s.language) for s in reader.streams.audio]
    assert found == list(zip(codecs, (2, 6, 6), ("jpn", "eng", "fin"), strict=True))
    for track in (1, 2):
        assert pitches(sound_of(out, track)[1][[0, 1, 2, 4, 5]]) == pytest.approx(
            [200, 400, 600, 1000, 1200], abs=3
        )
    if suffix == ".mkv":
        np.testing.assert_array_equal(sound_of(out, 1)[1], sound_of(source, 1)[1])


def test_sound_that_starts_before_the_picture_stays_in_step(tmp_path):
    frames = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in moving()]
    for number, frame in enumerate(frames):
        frame.pts = 10 + number
    out = copy(make(tmp_path / "in.ts", frames, sounds=[("mp2", "mono", "eng")]))
    start, samples = sound_of(out)
    onset = start + (abs(samples[0]) > 0.05).argmax() / 48000
    assert frames_of(out)[0][0] - onset == pytest.approx(0.4, abs=0.005)


def test_a_track_with_no_decoder_is_named(tmp_path, caplog):
    def spoiled(*sounds):
        path = make(tmp_path / "in.mkv", moving(4), sounds=sounds)
        path.write_bytes(path.read_bytes().replace(b"A_FLAC", b"A_NONE"))
        return path

    with av.open(copy(spoiled(("flac", "5.1", "eng"), ("aac", "stereo", "eng")))) as reader:
        assert [stream.codec_context.channels for stream in reader.streams.audio] == [2]
    assert "in.mkv: audio track 1 is left out" in caplog.text
    with pytest.raises(ganjax.UserError, match=r"in\.mkv: FFmpeg cannot decode its sound"):
        copy(spoiled(("flac", "5.1", "eng")))


def test_subtitles_chapters_and_title_are_kept_but_not_location(tmp_path, caplog):
    (tmp_path / "in.srt").write_text("1\n00:00:00,200 --> 00:00:00,600\nHello\n")
    with av.open(tmp_path / "in.mkv", "w") as writer, av.open(tmp_path / "in.srt") as text:
        stream, subtitles = (
            writer.add_stream("ffv1", 25, width=64, height=48),
            writer.add_stream_from_template(text.streams[0]),
        )
        writer.metadata.update(title="Holiday", location="+48.85+002.29/")
        writer.set_chapters(
            [{"id": 1, "start": 0, "end": 1, "time_base": Fraction(1, 2), "metadata": {"title": "One"}}]
        )
        (line := next(text.demux())).stream = subtitles
        writer.mux([line, *stream.encode(flat(99, 99, 99)), *stream.encode()])
    with av.open(copy(tmp_path / "in.mkv", "out.mkv")) as reader:
        line = next(reader.demux(subtitles=0))
        assert (bytes(line), line.pts, line.duration) == (b"Hello", 200, 400)
        assert reader.metadata["title"] == "Holiday" and reader.chapters()[0]["metadata"]["title"] == "One"
    assert b"+48.85" not in (tmp_path / "out.mkv").read_bytes()
    copy(tmp_path / "in.mkv", "out.mp4")
    assert "subtitle track 1 is left out" in caplog.text


@pytest.mark.parametrize(
    ("name", "muxing"),
    [
        *(
            (name, None)
            for name in ("h264.mp4", "open_gop.mkv", "old.wmv", "mpeg4.avi", "old.flv", "studio.mxf")
        ),
        ("h264.mp4", {"movflags": "faststart"}),
        ("h264.mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_truncated_video_is_refused(tmp_path, name, muxing):
    content = (source := clip(tmp_path, name, 50, muxing=muxing)).read_bytes()
    assert len(read(source)) == 50
    for share in np.random.default_rng(0).uniform(0.05, 0.8, 6):
        source.write_bytes(content[: int(share * len(content))])
        with pytest.raises(ganjax.UserError, match=rf"{name}: .*truncated"):
            copy(source)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["h264.mp4", "open_gop.mkv", "mpeg4.avi", "old.wmv", "camera.mts"])
def test_damage_gives_frames_or_a_message(tmp_path, name):
    random, source = np.random.default_rng(0), clip(tmp_path, name, 4)
    content, refusals = np.fromfile(source, np.uint8), []
    for _ in range(8):
        damaged, places = content.copy(), random.integers(-700, 700, 8)  # the headers are at either end
        damaged[places] = random.integers(256, size=8)
        damaged.tofile(source)
        try:
            assert frames_of(copy(source))
        except ganjax.UserError as error:
            refusals.append(str(error))
    assert all(str(tmp_path) in message for message in refusals)


def test_a_live_recording_states_no_size_and_is_read(tmp_path):
    assert len(read(make(tmp_path / "live.mkv", moving(4), muxing={"live": "1"}))) == 4


def test_the_writers_faults_name_the_output(tmp_path):
    source = make(tmp_path / "in.mp4", moving(2))
    with pytest.raises(ganjax.UserError, match=r"^cannot write .*out\.mp4 with libx264 at 20000x2"):
        wide = np.zeros((2, 20000, 3), np.uint8)
        video.transform(source, tmp_path / "out.mp4", lambda frames: (wide for _ in frames), Encoding("h264"))
    with pytest.raises(ganjax.UserError, match=r"^cannot write .*out\.mp4"):
        video.transform(source, source / "out.mp4", lambda frames: frames)


def test_a_fault_midway_leaves_no_file_and_no_thread(tmp_path):
    def failing(frames):
        yield from itertools.islice(frames, 5)
        raise KeyboardInterrupt

    source, threads = make(tmp_path / "in.mp4", moving(50)), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        video.transform(source, tmp_path / "out.mp4", failing)
    assert list(tmp_path.iterdir()) == [source] and threading.active_count() == threads


def test_decoding_runs_only_a_little_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "QUEUE_BYTES", 3 * moving(1).nbytes)
    made = []

    def frames():
        for frame in moving(50):
            made.append(frame)
            yield frame

    assert all(len(made) <= number + 6 for number, _ in enumerate(video._ahead(frames())))
    assert len(made) == 50


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile clip.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{folder}/clip.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_is_not_followed(tmp_path, name, text):
    make(tmp_path / "clip.ts", moving(4))
    (tmp_path / name).write_text(text.format(folder=tmp_path))
    with pytest.raises(ganjax.UserError, match="not a video"):
        copy(tmp_path / name)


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


@pytest.mark.parametrize(
    ("source", "out"),
    [
        (".gif", ".gif"),
        (".png", ".png"),
        (".webp", ".webp"),
        (".webp", ".gif"),
        (".gif", ".png"),
        (".avif", ".webp"),
    ],
)
@pytest.mark.parametrize("plays", [0, 1, 3])
def test_animations_keep_their_transparency_timing_and_loops(tmp_path, source, out, plays):
    def loop(suffix):
        return {} if (suffix, plays) == (".gif", 1) else {"loop": plays - (suffix == ".gif" and plays > 0)}

    want = sticker(path := tmp_path / f"in{source}", **loop(source))
    assert video.is_video(path) and video.default_suffix(path) == source.replace("avif", "webp")
    with Image.open(copy(path, f"out{out}")) as image:
        assert source == ".avif" or image.info.get("loop") == loop(out).get("loop")
        found = [(np.array(f.convert("RGBA")), f.info["duration"]) for f in ImageSequence.Iterator(image)]
    frames, durations = map(np.array, zip(*found, strict=True))
    assert durations.tolist() == [100, 40, 200, 500]
    np.testing.assert_array_equal(frames[..., 3] > 128, want[..., 3] > 128)
    np.testing.assert_allclose(frames[:, 16, 14], want[:, 16, 14], atol=0 if out != ".webp" else 40)


@pytest.mark.parametrize(("suffix", "codec"), [(".webm", None), (".mov", None), (".mkv", "ffv1")])
def test_transparency_goes_through_video_and_back(tmp_path, suffix, codec):
    want = sticker(tmp_path / "in.gif")
    there = copy(tmp_path / "in.gif", f"there{suffix}", codec=codec)
    assert video.default_suffix(there) == (".mov" if suffix == ".mov" else ".webm")
    back = read(copy(there, "back.png"))
    np.testing.assert_allclose(back[..., 3], want[..., 3], atol=12)
    np.testing.assert_allclose(back[0, 16, 8], want[0, 16, 8], atol=3)


def test_only_real_transparency_keeps_an_animation_out_of_mp4(tmp_path):
    sticker(tmp_path / "clear.gif")
    with pytest.raises(ganjax.UserError, match=r"cannot hold transparency; use \.webm"):
        copy(tmp_path / "clear.gif")
    video.write(tmp_path / "opaque.gif", moving(4), Timeline.steady(4))
    assert numbers(read(copy(tmp_path / "opaque.gif"))) == [0, 1, 2, 3]


@pytest.mark.parametrize("suffix", [".gif", ".png"])
def test_a_truncated_animation_is_refused(tmp_path, suffix):
    video.write(path := tmp_path / f"in{suffix}", moving(), Timeline.steady(20))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(ganjax.UserError, match="truncated"):
        copy(path)


def test_an_animation_is_shown_with_its_profile_and_square_pixels(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    sticker(tmp_path / "in.png", icc_profile=swapped)
    np.testing.assert_allclose(read(tmp_path / "in.png")[0, 16, 8], (*COLOUR[::-1], 255), atol=1)
    wide = make(tmp_path / "wide.mp4", moving(2), sample_aspect_ratio=Fraction(3, 2))
    assert read(copy(wide, "wide.gif")).shape == (2, 48, 96, 3)


def test_a_folder_of_videos_and_animations_is_upscaled(tmp_path, hdr):
    def names(*options):
        out = tmp_path / "out" / str(len(options))
        assert not cli.main(["upscale", str(tmp_path), "--out", str(out), "--model", "bicubic", *options])
        return {path.name: path for path in out.glob("[!.]*")}

    want = sticker(tmp_path / "sticker.gif")
    clip(tmp_path, "camera.mts", 3)
    found = names()
    assert found.keys() == {"sticker.gif", "camera.mp4", "in.mp4"}
    large = read(found["sticker.gif"])[:, 2::4, 2::4]
    np.testing.assert_array_equal(large * (large[..., 3:] > 0), want)
    np.testing.assert_allclose(read(found["in.mp4"])[:, 9, 9], read(hdr)[:, 9, 9], atol=200)
    assert names("--format", "webp").keys() == {"sticker.webp", "camera.mp4", "in.mp4"}
    found = names("--codec", "ffv1", "--width", "80")
    assert read(found["camera.mkv"]).shape == (3, 60, 80, 3) and read(found["sticker.mkv"]).shape[-1] == 4


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_awkward_videos_keep_their_pictures_timing_and_sound(data, tmp_path, suffix):
    folder, model = data / "awkward/video", ganjax.load("bicubic", scale=3)
    for name, want in json.loads((folder / "expected.json").read_text()).items():
        out = tmp_path / f"{name}{suffix}"
        report = ganjax.esrgan.upscale_files(model, folder / name, out)
        if "error" in want:
            assert "truncated" in report.failed[folder / name]
            assert not out.exists()
            continue
        times, frames = zip(*frames_of(out), strict=True)
        sides = [3 * side + (side % 2 and suffix == ".mp4") for side in (want["height"], want["width"])]
        assert np.shape(frames) == (want["frames"], *sides, 3)
        centres = [np.argwhere(f.mean(-1) > 0.8 * f.mean(-1).max()).mean(0)[::-1] for f in frames]
        np.testing.assert_allclose((np.array(centres) - 1) / 3, want["centres"], atol=1)
        np.testing.assert_allclose(
            times, want.get("times", np.arange(12) / float(Fraction(want["rate"]))), atol=0.01
        )
        with av.open(out) as reader:
            assert suffix != ".mp4" or reader.streams.video[0].average_rate == Fraction(want["rate"])
            assert bool(reader.streams.audio) == want["has_audio"]
            if want["has_audio"]:
                sound = np.concatenate([frame.to_ndarray()[0] for frame in reader.decode(audio=0)])
                assert np.abs(np.fft.rfft(sound, want["audio_rate"])).argmax() == pytest.approx(
                    want["tone_hz"], abs=3
                )
