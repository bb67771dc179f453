"""Each data set's units, and the rules under which its published scores are computed."""

from dataclasses import dataclass
from typing import Literal

DatasetName = Literal["nyu", "kitti", "sunrgbd", "folder"]


@dataclass(frozen=True)
class Protocol:
    name: DatasetName
    max_depth: float
    depth_units_per_metre: float = 1000
    min_depth: float = 0.001
    # The width and height that every frame has.
    frame_size: tuple[int, int] | None = None
    # The width and height cut from the bottom centre, before the network sees the frame.
    input_crop: tuple[int, int] | None = None
    # The top, bottom, left and right of the scored part, as shares of the frame.
    score_crop: tuple[float, float, float, float] = (0, 1, 0, 1)

    def scored_part(self, height: int, width: int) -> tuple[slice, slice]:
        top, bottom, left, right = (
            int(share * side + 1e-9)
            for share, side in zip(self.score_crop, (height, height, width, width), strict=True)
        )
        return slice(top, bottom), slice(left, right)


_EIGEN_CROP = (45 / 480, 471 / 480, 41 / 640, 601 / 640)
_GARG_CROP = (0.40810811, 0.99189189, 0.03594771, 0.96405229)

PROTOCOLS: dict[DatasetName, Protocol] = {
    "nyu": Protocol("nyu", 10, frame_size=(640, 480), score_crop=_EIGEN_CROP),
    "kitti": Protocol("kitti", 80, depth_units_per_metre=256, input_crop=(1216, 352), score_crop=_GARG_CROP),
    "sunrgbd": Protocol("sunrgbd", 8, score_crop=_EIGEN_CROP),
    "folder": Protocol("folder", float("inf")),
}
