import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from helpers import KITCHEN, difference
from wordepth_runtime import WordepthError, frame_from_buffer, is_blank
from wordepth_runtime.frames import COLOUR_MATRICES, to_rgb

FFMPEG_NAMES = {"yuyv": "yuyv422", "yuv422_yuy2": "yuyv422", "uyvy": "uyvy422", "yuv422": "uyvy422", "nv12": "nv12"}


def as_driver_gives(rgb, encoding):
    """FFmpeg does the conversion, so that the layout and the matrix are checked against another's."""
    height, width = rgb.shape[:2]
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(format=FFMPEG_NAMES[encoding])
    planes = [np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size) for plane in frame.planes]
    if encoding == "nv12":
        return np.vstack(planes)[:, :width]
    return planes[0][:, : 2 * width].reshape(height, width, 2)


def noisy(levels, sigma, seed=0):
    return (levels + np.random.default_rng(seed).normal(0, sigma, levels.shape)).round().clip(0, 255).astype(np.uint8)


def dimmed(rgb):
    return noisy(np.asarray(Image.fromarray(rgb).filter(ImageFilter.GaussianBlur(5))) * 0.12, 5)


@pytest.mark.parametrize("encoding", FFMPEG_NAMES)
def test_yuv_gives_the_depth_of_its_rgb(estimator, photo, encoding):
    rgb = photo[:, :740]
    frame = as_driver_gives(rgb, encoding)
    depth = estimator.predict(frame, KITCHEN, encoding=encoding)
    assert difference(depth, estimator.predict(rgb, KITCHEN)) < 0.015
    other_shape = frame[:, :, None] if encoding == "nv12" else frame.reshape(len(frame), -1)
    np.testing.assert_array_equal(estimator.predict(other_shape, KITCHEN, encoding=encoding), depth)


@pytest.mark.parametrize(
    ("encoding", "code"),
    [("yuyv", cv2.COLOR_YUV2RGB_YUYV), ("uyvy", cv2.COLOR_YUV2RGB_UYVY), ("nv12", cv2.COLOR_YUV2RGB_NV12)],
)
def test_yuv_colours_are_opencvs(encoding, code):
    frame = np.random.default_rng(0).integers(16, 236, (12, 8) if encoding == "nv12" else (8, 8, 2), np.uint8)
    np.testing.assert_allclose(to_rgb(frame, encoding), cv2.cvtColor(frame, code).astype(int), atol=1)


@given(st.sampled_from(sorted(COLOUR_MATRICES)), st.integers(1, 9), st.integers(1, 9), st.integers(0, 7), st.booleans())
def test_padded_rows_change_nothing(encoding, pairs_across, pairs_down, padding, big_endian):
    width, height = 2 * pairs_across, 2 * pairs_down
    channels = 2 if encoding in FFMPEG_NAMES else len(COLOUR_MATRICES[encoding]) - 1
    shape = (3 * pairs_down, width, 1) if encoding == "nv12" else (height, width, channels)
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    rows = np.pad(frame.reshape(len(frame), -1), ((0, 0), (0, padding)))
    if encoding == "mono16":
        frame = frame.view(">u2" if big_endian else "<u2")
    layout = width, height, encoding, rows.shape[1]
    view = frame_from_buffer(rows.tobytes(), *layout, big_endian=big_endian)
    np.testing.assert_array_equal(to_rgb(view, encoding), to_rgb(frame, encoding))
    for wrong in (rows.tobytes()[: -padding - 1], rows.tobytes() * 2):
        with pytest.raises(WordepthError, match=f"has {len(wrong)} bytes"):
            frame_from_buffer(wrong, *layout)


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_mono16_gives_the_depth_of_mono8(estimator, photo, dtype):
    grey = photo[:, :, 1]
    deep = (grey.astype(np.uint16) * 256).astype(dtype)
    depth = estimator.predict(np.pad(deep, ((0, 0), (0, 3)))[:, :-3], KITCHEN, encoding="mono16", ignore_doubt=True)
    assert difference(depth, estimator.predict(grey, KITCHEN, encoding="mono8", ignore_doubt=True)) < 0.005


@pytest.mark.parametrize(
    ("encoding", "shape", "dtype", "cause"),
    [
        ("nv21", (6, 4), np.uint8, "'nv21' is not supported"),
        ("nv12", (8, 4), np.uint8, r"height \* 3 / 2"),
        ("nv12", (6, 5), np.uint8, "even"),
        ("nv12", (0, 4), np.uint8, "4x0"),
        ("yuyv", (4, 5, 2), np.uint8, "even width"),
        ("yuyv", (4, 4, 3), np.uint8, r"\(4, 4, 3\)"),
        ("uyvy", (1, 640), np.uint8, r"\(1, 640\)"),
        ("mono16", (4, 4), np.uint8, "uint16"),
        ("mono8", (4, 4), np.uint16, "uint8"),
    ],
)
def test_a_frame_that_does_not_fit_its_encoding_is_refused(estimator, encoding, shape, dtype, cause):
    with pytest.raises(WordepthError, match=cause):
        estimator.predict(np.zeros(shape, dtype), KITCHEN, encoding=encoding)


@given(st.integers(0, 255), st.floats(0, 8), st.sampled_from([("rgb8", 3), ("mono8", 1), ("uyvy", 2)]))
def test_a_covered_lens_or_a_saturated_sensor_is_blank(level, sigma, layout):
    encoding, channels = layout
    frame = noisy(np.full((240, 320, channels), level), sigma)
    assert is_blank(frame, encoding=encoding)
    frame[:20, :150] = 255 - level  # A time stamp.
    assert is_blank(frame, encoding=encoding)


def test_a_dark_frame_is_not_blank(photo):
    dark = dimmed(photo[:, :740])
    assert not is_blank(dark)
    assert not is_blank(dark * np.array([1, 0, 0], np.uint8))
    assert not is_blank(dark[:, :, 1].astype(np.uint16) * 257, encoding="mono16")
    assert not any(is_blank(as_driver_gives(dark, encoding), encoding=encoding) for encoding in FFMPEG_NAMES)


def test_dark_rooms_are_not_blank(shared):
    paths = sorted(shared.glob("data/nyu/train/*/*.jpg"))[::16]
    assert len(paths) > 40
    assert [path for path in paths if is_blank(dimmed(np.asarray(Image.open(path))[10:-10, 10:-10]))] == []
