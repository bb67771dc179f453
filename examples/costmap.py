"""One view's scan beside that of its true depth: `python examples/costmap.py BUNDLE VIEWS IMAGE PICTURE`.

VIEWS is a folder with a `views.json`, as `wordepth render` writes, and IMAGE names one of its rows.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from wordepth.data.layouts import DataSource, find_samples
from wordepth.media.pictures import depth_picture, limits_of, scan_picture, sheet
from wordepth_runtime import DepthEstimator
from wordepth_runtime.files import atomic_path

REACH_METRES = 5


def main(bundle: str, views: str, name: str, picture: Path) -> None:
    view = next((view for view in find_samples(DataSource(views), "test") if view.name == name), None)
    if not (view and view.mount):
        sys.exit(f"{views} has no view {name} with a floor")
    image, truth = view.load()
    with DepthEstimator(bundle) as estimator:
        result = estimator.measure(np.asarray(image), intrinsics=view.intrinsics, mount=view.mount)
    if result.doubt:
        sys.exit(f"{name} has no reading: {result.doubt}")
    exact = replace(result, depth=truth, error=np.zeros_like(truth))
    panels = [
        (f"a camera {view.mount.height:.2f} m above the floor", image),
        ("its depth", depth_picture(result.depth, limits_of(result.depth))),
        ("its scan, from above", scan_picture(result.scan(), image.size, REACH_METRES)),
        ("the scan of the true depth", scan_picture(exact.scan(), image.size, REACH_METRES)),
    ]
    with atomic_path(picture) as scratch:
        sheet(panels, columns=2).save(scratch, "JPEG", quality=90)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
