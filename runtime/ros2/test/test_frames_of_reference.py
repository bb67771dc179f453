"""What the node does with TF's answers. The wheels have no tf2, so the answers come from a table."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from rclpy.time import Time
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header

from wordepth_ros.outputs import Outputs
from wordepth_ros.priors import MountFromTf, RangeSensor
from wordepth_ros.settings import Settings
from wordepth_runtime import Intrinsics, Measurement, Mount, WordepthError
from wordepth_runtime.ros_messages import moved, pose_matrix

# A level camera 0.4 m above the floor frame's origin.
FLOOR_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.4], [0, 0, 0, 1.0]])


class Table(dict):
    def pose(self, target, source, fixed_frame=""):
        if (frames := (target.frame_id, source.frame_id)) not in self:
            raise WordepthError("no such frame")
        return self[frames]

    def announce(self, transform):
        self[transform.header.frame_id, transform.child_frame_id] = pose_matrix(transform.transform)


def header(frame, seconds=10.0):
    return Header(frame_id=frame, stamp=Time(seconds=seconds).to_msg())


def test_a_stored_mount_serves_only_until_tf_has_answered():
    table, stored = Table(), Mount.from_angles(1, 20)
    mounts = MountFromTf(table, "floor", stored)
    assert mounts.at(header("optical")) == stored
    table["floor", "optical"] = FLOOR_FROM_OPTICAL
    assert mounts.at(header("optical")) == Mount(0.4, (0, -1, 0))
    table.clear()
    with pytest.raises(WordepthError, match="no such frame"):
        mounts.at(header("optical"))


def test_the_scan_nearest_in_time_is_moved_into_the_image_and_a_stale_one_is_not():
    sensor = RangeSensor("lidar", Table({("optical", "floor"): np.linalg.inv(FLOOR_FROM_OPTICAL)}), Settings())
    for seconds, metres in [(9.9, 1.0), (10.02, 2.0), (10.1, 3.0)]:
        sensor.offer(LaserScan(header=header("floor", seconds), angle_min=np.pi / 6, range_max=9.0, ranges=[metres]))
    np.testing.assert_allclose(sensor.points_at(header("optical")), [[-1, 0.4, 3**0.5]], rtol=1e-5)
    with pytest.raises(WordepthError, match=r"no message within 0\.2 s"):
        sensor.points_at(header("optical", 10.4))


def test_through_its_announced_frame_the_scan_lies_on_the_wall_that_the_camera_sees():
    table, sent, lens = Table(), {}, Intrinsics(60, 60, 39.5, 29.5)

    def create_publisher(_kind, topic, _qos):
        return SimpleNamespace(
            topic_name=topic,
            get_subscription_count=lambda: "scan" in topic,
            publish=lambda message: sent.update({topic: message}),
        )

    outputs = Outputs(SimpleNamespace(create_publisher=create_publisher), Settings(), table, 10, pytest.fail)
    rays = np.stack(
        [*np.meshgrid((np.arange(80) - lens.cx) / 60, (np.arange(60) - lens.cy) / 60), np.ones((60, 80))], 2
    )
    for pitch, roll in [(0, 0), (15, 5), (10, 90), (-5, 180)]:
        mount = Mount.from_angles(0.4, pitch, roll)
        ahead = (np.array([0, 0, 1]) - mount.up[2] * np.array(mount.up)) / np.cos(np.radians(pitch))
        depth = (2 / (rays @ ahead)).astype(np.float32)
        outputs.publish(header("optical"), Measurement(depth, 0 * depth + 0.1, None, lens, mount), None, "rgb8", None)
        scan = sent["depth/scan"]
        ranges, angles = np.array(scan.ranges), scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        hit = np.isfinite(ranges)
        hits = ranges[hit, None] * np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)[hit]
        points = moved(hits, table["optical", scan.header.frame_id])
        assert len(points) > 40
        np.testing.assert_allclose(points @ ahead, 2, atol=0.03)
        np.testing.assert_allclose(points @ mount.up + 0.4, 0.55, atol=1e-5)


def test_the_costmap_listens_to_the_launched_nodes_scan():
    package = Path(__file__).parents[1]
    costmap = yaml.safe_load((package / "config" / "nav2_costmap.yaml").read_text())["local_costmap"]["local_costmap"]
    layer = costmap["ros__parameters"]["camera_layer"]
    source = layer[layer["observation_sources"]]
    _, namespace, topic = source["topic"].split("/", 2)
    assert f'name="namespace" default="{namespace}"' in (package / "launch" / "depth.launch.xml").read_text()
    assert topic == "depth/scan"
    middle = (Settings().scan_min_height + Settings().scan_max_height) / 2
    assert all(part["min_obstacle_height"] < middle < part["max_obstacle_height"] for part in (layer, source))
