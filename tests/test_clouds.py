import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordepth_runtime import Distortion, Intrinsics, WordepthError, mark_limits, point_cloud, to_millimetres
from wordepth_runtime.clouds import cloud_bands

LENS, RANGE = Intrinsics(100, 104, 77, 62), (0.1, 10)
MATRIX = np.array([[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]], float)
PIXELS = np.stack(np.meshgrid(np.arange(160.0), np.arange(120.0)), -1)
FLAT = np.full((120, 160), 2, np.float32)


@given(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.floats(0.5, 2), st.integers(1, 5))
def test_a_tilted_plane_comes_out_as_that_plane(across, down, distance, stride):
    normal = np.array([across, down, 1])
    depth = distance / (np.dstack([PIXELS, np.ones((120, 160))]) @ np.linalg.inv(MATRIX).T @ normal)
    points, colours = point_cloud(depth.astype(np.float32), LENS, RANGE, stride=stride)
    assert (len(points), points.dtype, colours) == (depth[::stride, ::stride].size, np.float32, None)
    np.testing.assert_allclose(points @ normal, distance, rtol=1e-5)
    assert points[0, 0] < 0 < points[-1, 0]
    assert points[0, 1] < 0 < points[-1, 1]


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.28, 0.07, 0.002, -0.003, 0]),
        ("plumb_bob", [0.15, -0.05, 0, 0]),
        ("rational_polynomial", [0.5, -2.7, 0.001, -0.0005, 1.6, 0.4, -2.5, 1.5]),
        ("equidistant", [-0.01, 0.04, -0.04, 0.007]),
        ("equidistant", [0, 0, 0, 0]),
    ],
)
def test_opencv_projects_each_point_back_onto_its_pixel(model, coefficients):
    points = point_cloud(FLAT, LENS, RANGE, distortion=Distortion(model, coefficients)).points
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    pixels, _ = project(points[None].astype(float), np.zeros(3), np.zeros(3), MATRIX, np.array(coefficients, float))
    np.testing.assert_allclose(pixels.reshape(PIXELS.shape), PIXELS, atol=0.02)
    assert (points[:, 2] == 2).all()


def test_corners_that_the_lens_model_cannot_reach_are_left_out():
    points = point_cloud(FLAT, LENS, RANGE, distortion=Distortion("plumb_bob", [-0.3, 0, 0, 0, 0])).points
    assert 0.5 < len(points) / FLAT.size < 0.95
    assert np.isfinite(points).all()


def test_the_limits_are_marked_and_left_out():
    depth = FLAT.copy()
    depth[0, :5] = 0.1, 10, np.nan, 0.101, 9.99
    marked = mark_limits(depth, RANGE)
    np.testing.assert_array_equal(marked[0, :5], np.float32([-np.inf, np.inf, np.nan, 0.101, 9.99]))
    assert to_millimetres(marked)[0, :5].tolist() == [0, 0, 0, 101, 9990]
    frame = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    points, colours = point_cloud(depth, LENS, RANGE, frame=frame, encoding="bgr8")
    np.testing.assert_array_equal(points[:, 2], depth.ravel()[3:])
    np.testing.assert_array_equal(colours, frame.reshape(-1, 3)[3:, ::-1])


@pytest.mark.parametrize("thickness", [1, 3, 30])
@pytest.mark.parametrize("turned", [False, True])
def test_the_veil_goes_and_the_obstacle_stays_however_unsure(thickness, turned):
    profile = np.full(120, 4, np.float32)
    profile[40 : 46 + thickness] = [3.2, 2.4, 1.6, *[1] * thickness, 1.6, 2.4, 3.2]
    depth = np.tile(profile, (120, 1)).T if turned else np.tile(profile, (120, 1))
    lens, unsure = Intrinsics(100, 100, 60, 60), np.where(depth < 4, 0.6, 0.1).astype(np.float32)
    metres, counts = np.unique(point_cloud(depth, lens, error=unsure).points[:, 2], return_counts=True)
    assert (metres.tolist(), counts[0]) == ([1, 4], 120 * thickness)
    for error in (None, np.full_like(depth, 0.1), np.full_like(depth, np.inf)):
        assert len(point_cloud(depth, lens, error=error).points) == depth.size


def test_bands_take_no_memory_for_the_whole_frame():
    depth, frame = np.broadcast_to(np.float32(2), (3000, 4000)), np.zeros((3000, 4000, 3), np.uint8)
    tracemalloc.start()
    bands = cloud_bands(depth, Intrinsics(3000, 3000, 2000, 1500), error=depth, frame=frame, encoding="bgr8")
    counts, lowest = np.transpose([(len(colours), points[-1, 1]) for points, colours in bands])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.sum(), lowest[-1]) == (depth.size, pytest.approx(1499 / 1500))
    assert peak < 90e6  # The points alone are 144 MB.


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"depth": FLAT.astype(np.uint16)}, "metres"),
        ({"depth": FLAT[:50, :50]}, "principal point"),
        ({"frame": np.zeros((60, 80, 3), np.uint8)}, "the frame is 80x60"),
        ({"distortion": Distortion("double_sphere", [0.1, 0.5])}, "'double_sphere' is not supported"),
        ({"distortion": Distortion("plumb_bob", [np.nan])}, "finite"),
        ({"stride": 0}, "stride"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(WordepthError, match=cause):
        point_cloud(**{"depth": FLAT, "intrinsics": LENS, "depth_range": RANGE} | change)
