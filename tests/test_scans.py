"""The mount and the scan, on depth whose geometry is exact."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordepth_runtime import Distortion, Intrinsics, Measurement, Mount, WordepthError
from wordepth_runtime.distortion import pixel_rays
from wordepth_runtime.scans import scan

LENS, LOW = Intrinsics(260, 260, 159.5, 119.5), Mount.from_angles(0.3, pitch=10)


def view(height=0.3, pitch=10, roll=0, panels=(), distortion=None):
    """The depth of an endless floor, and of panels (ahead, right edge, left edge, bottom, top) that face the robot."""
    x, y, z = np.moveaxis(pixel_rays(*np.meshgrid(np.arange(320.0), np.arange(240.0)), LENS, distortion), -1, 0)
    pitch, roll = math.radians(pitch), math.radians(roll)
    left, up = -x * math.cos(roll) + y * math.sin(roll), -x * math.sin(roll) - y * math.cos(roll)
    ahead, up = z * math.cos(pitch) + up * math.sin(pitch), up * math.cos(pitch) - z * math.sin(pitch)
    depth = np.where(up < 0, -height / up, np.inf).clip(max=1e9)
    for distance, right_edge, left_edge, bottom, top in panels:
        metres = distance / ahead
        across, above = metres * left, height + metres * up
        hit = (metres > 0) & (right_edge < across) & (across < left_edge) & (bottom < above) & (above < top)
        depth = np.where(hit, np.minimum(depth, metres), depth)
    return depth.astype(np.float32)


def towards(result, degrees):
    return result.ranges[round((math.radians(degrees) - result.angle_min) / result.angle_increment)]


@given(st.floats(0.01, 10), st.floats(-89, 89), st.floats(-179, 179))
def test_a_mount_gives_its_angles_back(height, pitch, roll):
    mount = Mount.from_angles(height, pitch, roll)
    assert (mount.height, mount.pitch, mount.roll) == pytest.approx((height, pitch, roll), abs=1e-6)
    assert Mount(mount.height, np.array(mount.up)) == mount


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Mount(30, (0, -1, 0)), "metres"),
        (lambda: Mount(math.nan, (0, -1, 0)), "height"),
        (lambda: Mount(0.3, (0, -9.81, 0)), "unit vector"),
        (lambda: Mount(0.3, (0, -1)), "three"),
        (lambda: Mount(0.3, 10), "three"),
        (lambda: Mount.from_angles(0.3, pitch=100), "pitch"),
        (lambda: Mount.from_angles(0.3, roll="5"), "roll"),
        (lambda: scan(view(), None, LENS, None), "mount"),
        (lambda: scan(view(), None, LENS, LOW, min_height=1, max_height=0.5), "min_height"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(WordepthError, match=cause):
        make()


@given(st.floats(0.15, 0.9), st.floats(0, 15), st.sampled_from([0, 7, -20, 90, 180]), st.booleans())
def test_a_box_on_the_left_is_found_there_from_any_mount(height, pitch, roll, distorted):
    distortion = Distortion("plumb_bob", [-0.15, 0, 0, 0, 0]) if distorted else None
    depth = view(height, pitch, roll, [(2, 0.2, 0.7, 0, 0.4)], distortion)
    result = Measurement(depth, depth * np.inf, None, LENS, Mount.from_angles(height, pitch, roll), distortion).scan()
    hits = np.isfinite(result.ranges)
    assert np.degrees(result.angles[hits][[0, -1]]) == pytest.approx([5.7, 19.3], abs=1)
    np.testing.assert_allclose(result.ranges[hits], 2 / np.cos(result.angles[hits]), rtol=0.005)
    assert towards(result, 0) == towards(result, -12) == np.inf


def test_only_what_lies_between_the_heights_counts():
    depth = view(pitch=0, panels=[(1, -9, 9, 0, 0.08), (2, -9, 9, 1.05, 1.2), (3, -9, 9, 0, 2)])
    level = Mount(0.3, (0, -1, 0))
    for heights, metres in [({}, 3), ({"min_height": 0.05}, 1), ({"max_height": 1.5}, 2)]:
        assert towards(Measurement(depth, depth * np.inf, None, LENS, level).scan(**heights), 0) == pytest.approx(
            metres, rel=1e-3
        )


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, 140:180], np.s_[:130], np.s_[60:100], np.s_[70:]])
def test_a_direction_that_was_not_seen_is_never_clear(part):
    depth = view()
    depth[part] = np.nan
    assert np.isnan(towards(scan(depth, None, LENS, LOW), 0))


def test_the_robots_own_body_leaves_the_way_ahead_clear():
    depth = view()
    depth[200:] = np.nan
    assert towards(scan(depth, None, LENS, LOW), 0) == np.inf


def test_a_wall_that_hides_the_floor_and_the_pictures_corners_are_unknown():
    wall = view(1.5, 0, panels=[(0.5, -9, 9, 0, 9)])
    assert np.isnan(scan(wall, None, LENS, Mount(1.5, (0, -1, 0))).ranges).all()
    steep = scan(view(pitch=25), None, LENS, Mount.from_angles(0.3, 25))
    assert towards(steep, 0) == np.inf
    assert np.isnan(steep.ranges[[0, 3, -4, -1]]).all()


def test_a_camera_that_looks_straight_down_scans_all_round():
    depth = np.full((240, 320), 2, np.float32)
    depth[:20, 150:170] = 1.5
    result = scan(depth, None, LENS, Mount.from_angles(2, 90))
    assert result.angle_max - result.angle_min > 6.2
    assert towards(result, 0) == pytest.approx(1.5 * 100.5 / 260, rel=0.01)


def test_the_veil_is_no_obstacle():
    depth = view(panels=[(1, 0, 9, 0, 2), (4, -9, 9, 0, 2)])
    depth[:, 160:166] = np.minimum(depth[:, 166:167], np.float32([1.3, 1.6, 2, 2.4, 2.9, 3.4]))
    error = np.full_like(depth, 0.1)
    error[:, 155:170] = 0.5
    assert towards(scan(depth, None, LENS, LOW), -1) < 2.5
    result = Measurement(depth, error, None, LENS, LOW)
    assert towards(result.scan(), -1) > 3.9
    _, y, z = result.cloud().points.T
    assert np.unique(z[y < -0.18 * z].round()).tolist() == [1, 4]
