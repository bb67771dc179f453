"""Intrinsics, camera files and the ROS messages that describe a camera or its surroundings."""

import json
from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from wordepth.media.lenses import parse_intrinsics, read_lens
from wordepth_runtime import Distortion, Intrinsics, WordepthError
from wordepth_runtime.mount import Mount
from wordepth_runtime.ros_messages import mount_from_pose, moved, pose_matrix, read_camera_info, read_points_message

LENS, SIZE = Intrinsics(500, 510, 322, 238), (640, 480)
K = [500, 0, 322, 0, 510, 238, 0, 0, 1]
P = [400, 0, 318, 0, 0, 400, 242, 0, 0, 0, 1, 0]
PLAIN = "fx: 500\nfy: 510\ncx: 322\ncy: 238\n"
BARREL = Distortion("plumb_bob", [-0.2, 0.05, 0.001, 0.002])
FISHEYE = Distortion("equidistant", [-0.02, 0.01, -0.004, 0.001])
NONE = Distortion("plumb_bob", [])
B, F = list(BARREL.coefficients), list(FISHEYE.coefficients)


@pytest.fixture
def read(tmp_path):
    def lens_in(content):
        (tmp_path / "camera").write_text(content if isinstance(content, str) else json.dumps(content, indent="\t"))
        return read_lens(tmp_path / "camera")

    return lens_in


def assert_is(lens, size, distortion):
    assert (lens.intrinsics, lens.size) == (LENS, size)
    corner = np.array([0.6]), np.array([-0.4])
    np.testing.assert_allclose((lens.distortion or NONE).undo(*corner), distortion.undo(*corner))


def info(k=K, p=P, width=640, height=480, roi=(0, 0, 0, 0), binning=0):
    region = Message(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True)))
    fields = {"distortion_model": "plumb_bob", "d": B, "roi": region, "binning_x": binning, "binning_y": binning}
    return Message(k=np.array(k, float), p=np.array(p, float), width=width, height=height, **fields)


@pytest.mark.parametrize(
    ("cx", "cy", "size"),
    [(362, 242, (640, 480)), (311, 255, (741, 500)), (591, 157, (1216, 352)), (696, 224, (1392, 512))],
    ids=["iBims", "Middlebury", "KITTI's crop", "KITTI raw"],
)
def test_real_cameras_pass(cx, cy, size):
    assert Intrinsics(700, 700, cx, cy).focal_for(*size) == 700


@pytest.mark.parametrize("frame", [(1280, 960), (1280, 720), (800, 600), (480, 360), (320, 240), (480, 640)])
def test_intrinsics_of_another_resolution_are_refused_unless_they_are_a_crops(frame):
    with pytest.raises(WordepthError, match=r"fits one of about 640x480; .* state their size if it is a crop"):
        Intrinsics(500, 500, 319.5, 239.5).focal_for(*frame)
    crop = Intrinsics(500, 500, 319.5, 239.5, size=frame)
    assert crop.focal_for(*frame) == 500
    assert crop.scaled(0.5, 0.5).focal_for(frame[0] // 2, frame[1] // 2) == 250
    with pytest.raises(WordepthError, match=f"are for {frame[0]}x{frame[1]}, and this frame is 640x480"):
        crop.focal_for(*SIZE)


def test_the_command_line_can_state_a_size():
    assert parse_intrinsics("500,500,99.5,79.5,640,480").for_frame(320, 240).focal_for(320, 240) == 250
    for text in ("500,500,320,240,640", "500,500,320,240,640.5,480", "500,500,320,240,0,0"):
        with pytest.raises(WordepthError, match=r"WIDTH,HEIGHT|width and a height"):
            parse_intrinsics(text)


FILES = {
    "plain": (PLAIN + "date: 0000-00-00\nboard_width: 90\nmount: {height: 0.3}\nrms: 0.2\nmodel: D435", None, NONE),
    "Kalibr": (
        f"cam0:\n  camera_model: pinhole\n  intrinsics: [500, 510, 322, 238]\n  distortion_model: equidistant\n"
        f"  distortion_coeffs: {F}\n  resolution: [640, 480]\n  rostopic: /cam0/image_raw",
        SIZE,
        FISHEYE,
    ),
    "EuRoC": (
        f"sensor_type: camera\nT_BS: {{cols: 4, rows: 4, data: {[1] * 16}}}\nrate_hz: 20\nresolution: [640, 480]\n"
        f"intrinsics: [500, 510, 322, 238]\ndistortion_model: radial-tangential\ndistortion_coefficients: {B}",
        SIZE,
        BARREL,
    ),
    "ORB-SLAM": (
        '# Front\n%YAML:1.0\nCamera.type: "KannalaBrandt8"\n'
        + "".join(f"Camera1.{line}\n" for line in [*PLAIN.splitlines(), *(f"k{n + 1}: {k}" for n, k in enumerate(F))])
        + "Camera.width: 640\nCamera.height: 480\nCamera.newWidth: 320\nViewer.PointSize:2\nViewer.ViewpointF: 500",
        SIZE,
        FISHEYE,
    ),
    "VINS": (
        "model_type: PINHOLE\nimage_width: 640\nimage_height: 480\nprojection_parameters: {fx: 500, fy: 510, cx: 322,"
        " cy: 238}\ndistortion_parameters: {k1: -0.2, k2: 0.05, p1: 1e-3, p2: 2e-3}",
        SIZE,
        BARREL,
    ),
    "RealSense": (
        {"width": 640, "height": 480, "fx": 500, "fy": 510, "ppx": 322, "ppy": 238, "coeffs": [*B, 0]}
        | {"model": "distortion.inverse_brown_conrady"},
        SIZE,
        BARREL,
    ),
    "Open3D": ({"width": 640, "height": 480, "intrinsic_matrix": [500, 0, 0, 0, 510, 0, 322, 238, 1]}, SIZE, NONE),
    "a script's": (
        {"mtx": np.reshape(K, (3, 3)).tolist(), "dist_coeff": [[*B, 0]], "shape": [480, 640, 3]},
        SIZE,
        BARREL,
    ),
    "a tuple": (f"K: {K}\nD: {F}\nfisheye_model: 1\nDIM: !!python/tuple [640, 480]", SIZE, FISHEYE),
    "pasted JSON": ('{\n  // front: left\n  "fx":\xa0500, "fy":510, "cx": "322", "cy": 238,\n}', None, NONE),
    "a size as text": (PLAIN + "resolution: 640x480", SIZE, NONE),
    "a matrix": ("# K\n5e2 0 322\n0 510 238\n0 0 1\n", None, NONE),
    "a padded matrix": ("500,0,322,0\n0,510,238,0\n0,0,1,0\n0,0,0,1\n", None, NONE),
    "P alone": ({"k": [0] * 9, "p": [500, 0, 322, 0, 0, 510, 238, 0, 0, 0, 1, 0], "d": [*B, 0]}, None, NONE),
}


@pytest.mark.parametrize("tool", FILES)
def test_each_tools_file_is_read_whole(read, tool):
    content, size, distortion = FILES[tool]
    assert_is(read(content), size, distortion)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencvs_own_files(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"opencv.{suffix}"), cv2.FILE_STORAGE_WRITE)
    for key, value in {
        "calibration_time": "Tue Jan  5 10:00:00 2021",
        "image_width": 640,
        "image_height": 480,
        "square_size": 100,
        "fisheye_model": 1,
        "camera_matrix": np.reshape(K, (3, 3)).astype(float),
        "distortion_coefficients": np.array([F]).T,
        "image_points": np.full((20, 54, 2), 100, np.float32),
    }.items():
        storage.write(key, value)
    storage.release()
    assert_is(read_lens(path), SIZE, FISHEYE)


ALIASES = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 30}]\n" for n in range(9))
REFUSED = {
    "four distortion": {"K": K, "D": F},
    "may be a fisheye's": PLAIN + "k1: 0.1\nk2: 0.1\nk3: 0.1\nk4: 0.1",
    "radial_terms is not read": PLAIN + "radial_terms: [-0.2, 0.05]",
    "sensor.pixels is not read": PLAIN + "sensor: {pixels: [1280, 960]}",
    "capture_width is not read": PLAIN + "capture_width: 1280\ncapture_height: 960",
    "optics is not read": PLAIN + "optics: fisheye",
    "roi.x is not read": PLAIN + "roi: {x: 10, y: 10, width: 600, height: 400}",
    "not the other side": PLAIN + "width: 640",
    "fx and fx disagree": PLAIN + "fx: 250",
    "cx and K disagree": {"K": K, "cx": 160},
    "has no cy": PLAIN.replace("cy: 238", ""),
    "fx has 2 numbers": PLAIN.replace("500", "500,5"),
    "fy holds '510 px'": PLAIN.replace("510", "510 px"),
    "camera_model is omni": {"camera_model": "omni", "intrinsics": [1.7, 900, 900, 322, 238]},
    r"several cameras.*cam0\.K, cam1\.K": {"cam0": {"K": K}, "cam1": {"K": K}},
    "several cameras": [{"K": K}, {"K": K}],
    "fits one of about 645x477": {"header": {"frame_id": "front"}, "k": K, "width": 1280, "height": 960},
    "neither fx": "[LEFT_CAM_VGA]\n",
    "not YAML": "[LEFT_CAM_VGA]\nfx=500\n[RIGHT_CAM_VGA]\nfx=500\n",
    "neither": "# Camera list\n1 PINHOLE 640 480 500 510 322 238\n",
    "nor a camera_matrix": "".join(f"P{n}: {' '.join(map(str, P))}\n" for n in range(4)),
    "4 numbers": "500 322 510 238",
    "16 levels": "[" * 50_000 + "]" * 50_000,
    "deeper": "<a>" * 50_000 + "</a>" * 50_000,
    "aliases written out": PLAIN + ALIASES,
    "stands for nothing": "a: &a [*a]",
    "XML entities": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
    "limit of 1 MiB": PLAIN + "#" * 2**20,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_whole_is_refused_by_name(read, cause):
    with pytest.raises(WordepthError, match=cause) as error:
        read(REFUSED[cause])
    assert "--intrinsics" in str(error.value)


def test_a_printed_camera_info_of_a_binned_window(read):
    lens = read(
        "header: {frame_id: front}\nheight: 1000\nwidth: 1482\nk: [1600., 0., 740.5, 0., 1600., 500.5, 0., 0., 1.]\n"
        "binning_x: 2\nbinning_y: 2\nroi: {x_offset: 100, y_offset: 20, height: 960, width: 1280, do_rectify: false}\n"
        "---\nheader: {frame_id: 'fro"
    )
    assert (lens.intrinsics, lens.size) == (Intrinsics(800, 800, 320, 240), SIZE)


def test_files_and_messages_agree_on_raw_and_rectified(read):
    file = read({"camera_matrix": K, "projection_matrix": P, "d": [*B, 0], "image_width": 640, "image_height": 480})
    for lens in (file, read_camera_info(info())):
        for raw in [("/front/image_raw",), ("direct/unrectified.png",), ("image_rect", "raw")]:
            assert_is(lens.for_images(*raw), SIZE, BARREL)
        for rectified in [("/front/image_rect_color/compressed",), ("Rectified/0.png",), ("image", "rectified")]:
            chosen = lens.for_images(*rectified)
            assert (chosen.intrinsics, chosen.distortion) == (Intrinsics(400, 400, 318, 242), None)


def test_a_camera_info_with_p_alone_or_nothing():
    assert read_camera_info(info(k=[0] * 9)).intrinsics == Intrinsics(400, 400, 318, 242)
    assert read_camera_info(info(k=[0] * 9, p=[0] * 12)) is None


def test_a_drivers_size_does_not_vouch_for_k_but_its_region_of_interest_does():
    for roi in [(0, 0, 0, 0), (0, 0, 1280, 960)]:
        with pytest.raises(WordepthError, match="1280x960 frame, and fits one of about 645x477"):
            read_camera_info(info(width=1280, height=960, roi=roi))
    assert read_camera_info(info(width=1280, height=960), trusted=True).for_frame(1280, 960).focal_for(1280, 960)
    corner = read_camera_info(info(roi=(340, 260, 300, 220))).for_frame(300, 220)
    assert (corner.cx, corner.cy, corner.focal_for(300, 220)) == (-18, -22, LENS.focal_for(*SIZE))


@given(st.floats(-0.7, 0.7), st.floats(-0.5, 0.5))
def test_distortion_is_applied_as_opencv_does_and_undone(x, y):
    point, zero = np.array([[[x, y, 1]]]), np.zeros(3)
    for distortion, project in [(BARREL, cv2.projectPoints), (FISHEYE, cv2.fisheye.projectPoints)]:
        bent = distortion.apply(np.array([x]), np.array([y]))
        expected = project(point, zero, zero, np.eye(3), np.array(distortion.coefficients))[0]
        np.testing.assert_allclose(np.ravel(bent), expected.ravel(), atol=1e-6)
        np.testing.assert_allclose(np.ravel(distortion.undo(*bent)), (x, y), atol=1e-6)


def test_a_ray_beyond_the_fold_does_not_come_back_into_view():
    assert np.isnan(Distortion("plumb_bob", [-0.3]).apply(np.array([1.8]), np.array([0.0]))).all()


def test_a_laser_scans_readings():
    ranges = [2, np.inf, np.nan, 0.05, 0, 12, 3]
    scan = Message(ranges=ranges, range_min=0.1, range_max=12, angle_min=-np.pi / 2, angle_increment=np.pi / 6)
    np.testing.assert_allclose(read_points_message(scan), [[0, -2, 0], [0, 3, 0]], atol=1e-6)


@pytest.mark.parametrize("kind", ["<f4", ">f4", "<f8"])
def test_a_clouds_readings(kind):
    rows = np.zeros((2, 3), [("ring", "u2"), ("z", kind), ("y", kind), ("x", kind)])
    rows["x"][:, :2], rows["z"][:, :2] = [[1, np.nan], [0, 4]], [[2, 1], [0, 5]]
    rows["x"][:, 2] = 9  # The padding after each row.
    datatype = 7 if kind.endswith("4") else 8
    fields = [Message(name=name, offset=rows.dtype.fields[name][1], datatype=datatype) for name in "xyz"]
    layout = {"point_step": rows.itemsize, "row_step": rows.strides[0], "is_bigendian": kind[0] == ">"}
    cloud = Message(fields=fields, width=2, height=2, data=rows.tobytes(), **layout)
    np.testing.assert_array_equal(read_points_message(cloud), [[1, 0, 2], [4, 0, 5]])
    for cut in (rows.itemsize + 1, 3 * rows.itemsize):
        with pytest.raises(WordepthError, match="PointCloud2"):
            read_points_message(Message(**vars(cloud) | {"data": cloud.data[:-cut]}))


def transform(rotation, shift):
    turn = Message(**dict(zip("xyzw", rotation.as_quat(), strict=True)))
    return Message(rotation=turn, translation=Message(**dict(zip("xyz", shift, strict=True))))


@given(st.floats(-180, 180), st.floats(-40, 89), st.floats(-179, 179))
def test_the_mount_from_a_transform(yaw, pitch, roll):
    link = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)
    optical = link * Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
    pose = pose_matrix(transform(optical, (0.2, -0.1, 0.3)))
    mount = mount_from_pose(pose)
    assert mount.height == 0.3
    np.testing.assert_allclose(mount.up, Mount.from_angles(0.3, pitch, roll).up, atol=1e-9)
    point = np.array([[1, 2, 3]], np.float32)
    np.testing.assert_allclose(moved(point, pose), optical.apply(point) + np.array([0.2, -0.1, 0.3]), atol=1e-5)


def test_a_frame_that_is_not_optical_gives_no_mount():
    with pytest.raises(WordepthError, match="no optical frame"):
        mount_from_pose(pose_matrix(transform(Rotation.from_euler("y", 15, degrees=True), (0, 0, 0.3))))


def test_a_gap_in_a_list_does_not_shift_the_coefficients(tmp_path):
    path = tmp_path / "camera.yaml"
    path.write_text("{K: [130, 130, 80, 60], distortion_model: plumb_bob, D: [-0.2, null, 0.001, 0, 0], tags: [null]}")
    with pytest.raises(WordepthError, match=r"D holds '-0\.2 null"):
        read_lens(path)
