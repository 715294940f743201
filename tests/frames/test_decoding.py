"""Decoded video matches the ffmpeg CLI in frame order, orientation and color, whole and in segments."""

import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from vclight import VclightError, read_demonstrations
from vclight.frames.video_writer import write_video

FPS = 25
FRAME_COUNT = 40
HEIGHT = 64
WIDTH = 96
# A random pattern that scrolls, so that each frame is distinct and is predicted from its neighbors.
PATTERN = np.random.default_rng(0).integers(256, size=(4, 16, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
FRAMES = np.stack([PATTERN[:, 4 * index : 4 * index + WIDTH] for index in range(FRAME_COUNT)])
H264 = "-c:v libx264 -x264-params keyint=14:scenecut=0:b-adapt=0:bframes=2"
OPEN_GOP_H264 = f"{H264}:open-gop=1"
HEVC = "-c:v libx265 -x265-params log-level=none:pools=none:frame-threads=1:keyint=15:scenecut=0:b-adapt=0:bframes=4"
SILENCE = "-f lavfi -i anullsrc=d=3"


@pytest.fixture(autouse=True)
def clip_directory(isolate_environment):
    Path("demos/bad").mkdir(parents=True)


def run_ffmpeg(arguments, stdin=b""):
    command = ["ffmpeg", "-v", "error", "-y", *arguments.split()]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def encode_video(path, options, frames=FRAMES):
    source = f"-f rawvideo -pix_fmt rgb24 -s {frames.shape[2]}x{frames.shape[1]} -r {FPS} -i -"
    run_ffmpeg(f"{source} -threads 1 -pix_fmt yuv420p {options} {path}", frames.tobytes())
    return Path(path)


def read_frames(**options):
    (clip,) = read_demonstrations("demos", **options)
    return clip.frames


def assert_frames_match_ffmpeg(path):
    actual = read_frames()
    raw_frames = run_ffmpeg(f"-i {path} -fps_mode passthrough -f rawvideo -pix_fmt rgb24 -")
    expected = np.frombuffer(raw_frames, np.uint8).reshape(-1, *actual.shape[1:])
    assert len(actual) == len(expected)
    # Chroma upsampling differs between versions of FFmpeg. Adjacent frames differ by about 20.
    assert np.abs(actual.astype(int) - expected).mean((1, 2, 3)).max() < 5
    return actual


def assert_segments_match(path, frames, first_time=0):
    """Start a segment of two frames at every frame. Its times are halfway between frames."""
    times = [max(first_time + (index - 0.5) / FPS, 0) for index in range(len(frames) - 1)]
    rows = "".join(f"bad/{path.name},{time:.3f},{first_time + (i + 1.25) / FPS:.3f}\n" for i, time in enumerate(times))
    Path("demos/labels.csv").write_text(f"path,start,end\n{rows}")
    segments = read_demonstrations("demos")
    assert len(segments) == len(times)
    for index, segment in enumerate(segments):
        assert np.array_equal(segment.frames, frames[index : index + 2]), segment.name


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"h264.{suffix}", H264) for suffix in ("mp4", "avi", "flv", "wmv", "mpg")),
        *((f"open-gop.{suffix}", OPEN_GOP_H264) for suffix in ("mp4", "mkv", "avi", "ts")),
        *((f"hevc.{suffix}", HEVC) for suffix in ("mov", "mkv", "ts")),
        *((f"mpeg2.{suffix}", "-c:v mpeg2video -g 15 -bf 2") for suffix in ("vob", "mxf")),
        ("interlaced.MTS", f"{H264}:tff=1"),
        ("intra-refresh.mp4", f"{H264}:intra-refresh=1:bframes=0:ref=1"),
        ("fragmented.mp4", f"{H264} -movflags frag_keyframe+empty_moov"),
        ("offset.mkv", f"{H264} -output_ts_offset 5"),
        ("vp9.webm", "-c:v libvpx-vp9 -g 15 -cpu-used 5"),
        ("av1.mp4", "-c:v libaom-av1 -g 15 -cpu-used 8 -usage realtime"),
        ("mpeg4.avi", "-c:v mpeg4 -g 15 -bf 2"),
        ("mjpeg.avi", "-c:v mjpeg -pix_fmt yuvj422p"),
        ("prores.mov", "-c:v prores_ks -pix_fmt yuv422p10le"),
        ("theora.ogv", "-c:v libtheora -g 15"),
        ("palette.gif", "-pix_fmt rgb8"),
    ],
    ids=lambda value: "" if " " in value else value,
)
def test_codec_and_container_match_ffmpeg(name, options):
    path = encode_video(f"demos/bad/{name}", options)
    frames = assert_frames_match_ffmpeg(path)
    assert len(frames) == FRAME_COUNT
    assert np.array_equal(read_frames(seconds_per_step=1 / FPS), frames)
    assert read_demonstrations("demos")[0].seconds_per_step == pytest.approx(1 / FPS)
    assert_segments_match(path, frames)


@pytest.mark.parametrize(
    ("source", "options", "remux_options", "name"),
    [
        ("a.mp4", OPEN_GOP_H264, "-ss 0.7 -i a.mp4 -c copy", "trimmed.mp4"),
        ("a.mp4", HEVC, "-ss 0.7 -i a.mp4 -c copy", "trimmed.mp4"),
        ("a.mp4", H264, "-i a.mp4 -c copy", "doubled-time-base.avi"),
        ("a.avi", H264, "-i a.avi -c copy", "decode-order-timestamps.mp4"),
        ("a.mp4", H264, f"-i a.mp4 {SILENCE} -c:v copy", "longer-audio.mkv"),
    ],
)
def test_remuxed_video_matches_ffmpeg(source, options, remux_options, name):
    encode_video(source, options)
    run_ffmpeg(f"{remux_options} {(path := Path('demos/bad', name))}")
    frames = assert_frames_match_ffmpeg(path)
    if not name.startswith("trimmed"):  # There the first frame is not at time 0.
        assert_segments_match(path, frames)


@pytest.mark.parametrize(("muxer", "suffix"), [("matroska", "mkv"), ("avi", "avi")])
def test_wrong_duration_of_a_piped_file_is_ignored(muxer, suffix):
    encode_video("a.mkv", "-c:v mpeg4 -g 10")
    (path := Path(f"demos/bad/a.{suffix}")).write_bytes(run_ffmpeg(f"-ss 0.8 -i a.mkv -c copy -f {muxer} -"))
    assert_frames_match_ffmpeg(path)


def test_concatenated_transport_streams_have_continuous_times():
    parts = [encode_video("part.ts", H264, frames).read_bytes() for frames in np.split(FRAMES, 2)]
    (path := Path("demos/bad/a.ts")).write_bytes(b"".join(parts))
    assert_segments_match(path, assert_frames_match_ffmpeg(path))


def test_resolution_change_is_scaled_to_the_first_frame():
    parts = [encode_video("part.ts", f"{H264} -s {size}").read_bytes() for size in ("96x64", "192x128")]
    Path("demos/bad/a.ts").write_bytes(b"".join(parts))
    assert read_frames().shape == (2 * FRAME_COUNT, HEIGHT, WIDTH, 3)


def test_times_count_from_the_start_of_earlier_audio():
    encode_video("a.mp4", H264)
    run_ffmpeg(f"-itsoffset 1 -i a.mp4 {SILENCE} -c:v copy {(path := Path('demos/bad/a.mp4'))}")
    frames = assert_frames_match_ffmpeg(path)
    assert np.array_equal(read_frames(seconds_per_step=1 / FPS), frames)
    assert_segments_match(path, frames, first_time=1)


def test_cover_art_and_a_preview_stream_are_ignored():
    encode_video("a.mp4", H264)
    encode_video("cover.png", "-frames:v 1 -s 128x128 -pix_fmt rgb24")
    streams = "-map 0 -map 0 -map 1 -s:v:0 32x32 -c:v:2 copy -disposition:v:0 0 -disposition:v:1 default"
    run_ffmpeg(f"-i a.mp4 -i cover.png {streams} -disposition:v:2 attached_pic b.mp4")
    # Streams are numbered in box order, so moving udta, which holds the cover, makes the cover stream 0.
    content = Path("b.mp4").read_bytes()
    first_track = content.index(b"trak", content.rindex(b"moov")) - 4
    user_data = content.rindex(b"udta") - 4
    Path("demos/bad/a.mp4").write_bytes(content[:first_track] + content[user_data:] + content[first_track:user_data])
    with av.open("demos/bad/a.mp4") as container:
        assert [stream.codec_context.width for stream in container.streams.video] == [128, 32, WIDTH]
    assert read_frames().shape == (FRAME_COUNT, HEIGHT, WIDTH, 3)


def test_metadata_that_is_not_utf8_is_ignored():
    path = encode_video("demos/bad/a.mkv", f"{H264} -metadata title=cafe -metadata:s:v title=cafe")
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("cp1252")))
    assert len(read_frames()) == FRAME_COUNT


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_matrix_rotates_and_mirrors(degrees, is_mirrored):
    with av.open(path := "demos/bad/a.mp4", "w") as container:
        stream = container.add_stream("libx264", FPS, width=WIDTH, height=HEIGHT)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(FRAMES[0])), *stream.encode()])
    assert assert_frames_match_ffmpeg(path).shape[1] == (WIDTH if degrees % 180 else HEIGHT)


COLORS = np.uint8([(200, 40, 40), (40, 200, 40), (40, 40, 200), (220, 180, 140), (128, 128, 128), (20, 20, 20)])
GRAYS = np.uint8([0, 20, 60, 128, 230, 255])[:, None].repeat(3, 1)


def encode_and_read_colors(name, options, colors):
    """Return the color at the center of each frame, at the full size and downscaled. Each frame has one color."""
    encode_video(f"demos/bad/{name}", options, np.tile(colors[:, None, None], (1, HEIGHT, WIDTH, 1)))
    return np.stack([read_frames(frame_size=size)[:, 4, 4] for size in (None, 8)]).astype(int)


@pytest.mark.parametrize(
    ("options", "colors"),
    [
        ("-vf scale=out_color_matrix=bt709 -colorspace bt709", COLORS),
        ("-vf scale=out_color_matrix=bt709:out_range=pc -colorspace bt709 -color_range pc", COLORS),
        ("-vf scale=out_color_matrix=bt2020 -colorspace bt2020nc -pix_fmt yuv444p10le", COLORS),
        ("-vf scale=out_range=pc -color_range pc -pix_fmt yuv422p12le", COLORS),
        ("-pix_fmt yuva420p", COLORS),
        ("-pix_fmt gbrp16le -strict -2", COLORS),
        ("-pix_fmt gray", GRAYS),
        ("-pix_fmt gray16le", GRAYS),
    ],
)
def test_color_matrix_range_and_bit_depth_are_applied(options, colors):
    assert np.abs(encode_and_read_colors("a.mkv", f"-c:v ffv1 {options}", colors) - colors).max() <= 4


def test_written_video_declares_its_color_matrix():
    write_video(path := Path("demos/bad/a.mp4"), np.tile(COLORS[:, None, None], (1, HEIGHT, WIDTH, 1)), 0.1)
    with av.open(path) as container:
        assert container.streams.video[0].codec_context.colorspace != 2  # AVCOL_SPC_UNSPECIFIED
    assert np.abs(assert_frames_match_ffmpeg(path)[:, 4, 4].astype(int) - COLORS).max() <= 4


def encode_and_read_hdr(transfer, primaries, white_nits, colors):
    conversion = f"tin=iec61966-2-1:pin=bt709:min=gbr:rin=full:t={transfer}:p={primaries}:m=bt2020nc:r=tv"
    tags = f"-color_trc {transfer} -color_primaries {primaries} -colorspace bt2020nc"
    options = f"-vf format=gbrp,zscale={conversion}:npl={white_nits} -pix_fmt yuv420p10le {HEVC}:lossless=1 {tags}"
    return encode_and_read_colors("a.mp4", options, colors)


@pytest.mark.parametrize(
    ("transfer", "primaries"), [("arib-std-b67", "bt2020"), ("smpte2084", "bt2020"), ("smpte2084", "smpte432")]
)
def test_hdr_is_converted_to_srgb(transfer, primaries):
    assert np.abs(encode_and_read_hdr(transfer, primaries, 203, COLORS) - COLORS).max() <= 5


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_highlights_are_compressed_and_not_clipped(transfer):
    levels = encode_and_read_hdr(transfer, "bt2020", 1000, np.uint8([[100], [130], [170], [255]]).repeat(3, 1))[0, :, 1]
    assert (np.diff(levels) > 0).all() and levels[-1] > 250


@pytest.mark.parametrize("packet_index", [5, 14])
def test_h264_frame_that_cannot_be_decoded_is_reported(packet_index):
    path = encode_video("demos/bad/a.mp4", H264)
    with av.open(path) as container:
        offset = container.streams.video[0].index_entries[packet_index].pos + 5  # After the NAL header.
    content = path.read_bytes()
    path.write_bytes(content[:offset] + bytes([0, 1] * 4) + content[offset + 8 :])
    with pytest.raises(VclightError, match=r"a\.mp4 is corrupt"):
        read_frames()
