"""The node: it gathers what `measure` takes, and publishes what that gives."""

import signal
import sys
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import PIL.Image
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from numpy.typing import NDArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan, PointCloud2
from std_msgs.msg import Header, String

from wordepth_ros.health import Health
from wordepth_ros.newest import NewestOnly
from wordepth_ros.outputs import RELIABLE, Outputs
from wordepth_ros.priors import MountFromTf, RangeSensor
from wordepth_ros.settings import declare_settings
from wordepth_ros.transforms import Transforms
from wordepth_runtime import DepthEstimator, WordepthError
from wordepth_runtime.decoding import UNREADABLE
from wordepth_runtime.errors import explained
from wordepth_runtime.frames import frame_size
from wordepth_runtime.lens import Lens, is_rectified
from wordepth_runtime.ros_messages import read_camera_info, read_image_message

# A best-effort subscriber suits every publisher.
_BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_REPORT_SECONDS = 1


class _Camera(NamedTuple):
    info: CameraInfo
    lens: Lens


class DepthNode(Node):
    """The callbacks only hand messages over. Frames have one thread and captions another."""

    def __init__(self) -> None:
        super().__init__("wordepth")
        self._settings = settings = declare_settings(self)
        self._health = Health(lambda text: rclpy.ok() and self.get_logger().warning(text))
        self._mask = _read_mask(Path(settings.mask).expanduser()) if settings.mask else None
        self._estimator = DepthEstimator(Path(settings.bundle).expanduser(), settings.backend, settings.threads or None)
        self._latent = self._estimator.encode(settings.caption or None)
        self._camera: _Camera | None = None
        self._awaiting_camera: Image | CompressedImage | None = None
        manifest, warn = self._estimator.manifest, self._health.warn
        self._frames = NewestOnly(self._measure, lambda error: warn(f"Skipped a frame: {error}"))
        self._captions = NewestOnly(self._use_caption, lambda error: warn(f"Kept the last caption: {error}"))

        if settings.mount and not manifest.robot:
            raise WordepthError("this bundle cannot use mount_height; export one from the present weights")
        from_tf = manifest.robot and not (settings.mount or settings.hand_held)
        transforms = Transforms(self, listen=bool(from_tf or settings.points_from_scan or settings.points_from_cloud))
        self._tf_mount = MountFromTf(transforms, settings.floor_frame, manifest.mount) if from_tf else None
        self._outputs = Outputs(self, settings, transforms, manifest.depth_range[1], warn)
        self._sensors = [
            self._range_sensor(kind, topic, transforms)
            for kind, topic in [(LaserScan, settings.points_from_scan), (PointCloud2, settings.points_from_cloud)]
            if topic
        ]
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RELIABLE)
        self.create_timer(_REPORT_SECONDS, self._report)
        if settings.follow_captions:
            # Older ONNX Runtimes hold the GIL while they load the text graph, so an unknown caption loads it now.
            if manifest.text_graph:
                self._estimator.encode(uuid.uuid4().hex[:12])
            self.create_subscription(String, "caption", self._captions.offer, RELIABLE)
        self._subscribe_to_camera()
        if not (manifest.robot or settings.hand_held):
            self.get_logger().warning("This bundle cannot use a mount, so there is no scan and a low camera reads far")

    def close(self) -> None:
        self._frames.stop()
        self._captions.stop()
        self._estimator.close()
        self.destroy_node()

    def _range_sensor(self, kind: type, topic: str, transforms: Transforms) -> RangeSensor:
        if not self._estimator.manifest.takes_points:
            raise WordepthError(f"this bundle cannot use the points on {topic}; export it again")
        if self.resolve_topic_name(topic) in self._outputs.topics:
            raise WordepthError(f"{topic} is this node's own output; points have to come from a range sensor")
        sensor = RangeSensor(topic, transforms, self._settings)
        self.create_subscription(kind, topic, sensor.offer, _BEST_EFFORT)
        return sensor

    def _subscribe_to_camera(self) -> None:
        """As image_transport does: remapping `image` moves the compressed topic and the CameraInfo with it."""
        settings, base = self._settings, self.resolve_topic_name("image")
        compressed = settings.compressed or base.endswith("/compressed")
        self._image_topic = base = base.removesuffix("/compressed")
        info_topic = settings.camera_info_topic or str(PurePosixPath(base).with_name("camera_info"))
        self._info_in = self.create_subscription(CameraInfo, info_topic, self._on_info, _BEST_EFFORT)
        kind, topic = (CompressedImage, f"{base}/compressed") if compressed else (Image, base)
        self.create_subscription(kind, topic, self._on_image, RELIABLE if settings.reliable_input else _BEST_EFFORT)
        geometry = "rectified" if is_rectified(base, settings.image_geometry) else "raw"
        self.get_logger().info(
            f"Ready on the {self._estimator.backend} back end, for {geometry} images on {topic} "
            f"with {self._info_in.topic_name}"
        )

    def _on_image(self, message: Image | CompressedImage) -> None:
        if self._camera or self._settings.assume_intrinsics:
            self._frames.offer((message, self._camera))
        else:
            self._awaiting_camera = message
            self._health.warn(
                f"Waiting for a calibrated CameraInfo on {self._info_in.topic_name}; "
                "set assume_intrinsics to use the bundle's camera"
            )

    def _on_info(self, info: CameraInfo) -> None:
        try:
            lens = read_camera_info(info, trusted=self._settings.trust_camera_info)
        except WordepthError as error:
            self._camera = None  # The camera has changed, so the last one's lens would be a guess.
            self._health.warn(f"Skipped a CameraInfo: {error}")
            return
        if lens:
            self._camera = _Camera(info, lens.for_images(self._image_topic, self._settings.image_geometry))
            if self._awaiting_camera:
                self._on_image(self._awaiting_camera)
                self._awaiting_camera = None

    def _use_caption(self, message: String) -> None:
        latent, previous = self._estimator.encode(message.data), self._latent
        self._latent = latent
        if latent != previous:
            self.get_logger().info(f"The caption is now {latent.caption!r}")

    def _measure(self, job: tuple[Image | CompressedImage, _Camera | None]) -> None:
        (message, camera), settings = job, self._settings
        mount = self._tf_mount.at(message.header) if self._tf_mount else settings.mount
        frame, encoding = read_image_message(message)
        size = frame_size(frame, encoding)
        result = self._estimator.measure(
            frame,
            self._latent,
            encoding=encoding,
            intrinsics=camera.lens.for_frame(*size) if camera else None,
            distortion=camera.lens.distortion if camera else None,
            mount=mount or False,
            points=self._points_at(message.header),
            mask=self._mask,
            ignore_doubt=settings.ignore_doubt,
        )
        if result.doubt and not settings.ignore_doubt:
            # Silence trips a costmap's watchdog, where a scan of unknowns would let the robot drive on blind.
            self._health.measured(result.doubt, None)
            raise WordepthError(result.doubt)
        info = camera.info if camera and camera.lens.size == size else None
        self._outputs.publish(message.header, result, frame, encoding, info)
        latency = self.get_clock().now() - Time.from_msg(message.header.stamp)
        self._health.measured(result.doubt, latency.nanoseconds / 1e9)

    def _points_at(self, image: Header) -> NDArray[np.float32] | None:
        clouds = []
        for sensor in self._sensors:
            try:
                clouds.append(sensor.points_at(image))
            except WordepthError as error:
                self._health.warn(f"Measured without {sensor.topic}: {error}")
        return np.concatenate(clouds) if clouds else None

    def _report(self) -> None:
        status = self._health.status(self.get_fully_qualified_name(), self._estimator.backend)
        self._diagnostics.publish(
            DiagnosticArray(header=Header(stamp=self.get_clock().now().to_msg()), status=[status])
        )


def _read_mask(path: Path) -> NDArray[np.bool_]:
    with explained(f"cannot read the mask {path}", *UNREADABLE), PIL.Image.open(path) as image:
        return np.asarray(image.convert("L")) > 0


def main() -> int:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException), ExitStack() as stack:
        stack.callback(rclpy.try_shutdown)
        try:
            node = DepthNode()
        except WordepthError as error:
            rclpy.logging.get_logger("wordepth").fatal(str(error))
            return 1
        stack.callback(node.close)
        # Ctrl-C under `ros2 launch` can arrive twice, and the second must not break into the clean-up.
        stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)
        rclpy.spin(node)
    return 0


if __name__ == "__main__":
    sys.exit(main())
