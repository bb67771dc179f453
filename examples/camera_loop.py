"""Depth from a live camera: `python examples/camera_loop.py BUNDLE SOURCE [CAPTION]`. It needs OpenCV.

SOURCE is a camera's number, or anything else that OpenCV opens. The lens is the bundle's, so calibrate that first.
"""

import sys

import cv2
import numpy as np

from wordepth_runtime import DepthEstimator


def main(bundle: str, source: str, caption: str | None = None) -> None:
    with DepthEstimator(bundle) as estimator:
        scene = estimator.encode(caption)
        camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
        if not camera.isOpened():
            sys.exit(f"cannot open {source}")
        camera.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # A queue of frames would be a delay.
        while (frame := camera.read()[1]) is not None:
            result = estimator.measure(frame, scene, encoding="bgr8")
            height, width = result.depth.shape
            ahead = result.depth[height // 3 : 2 * height // 3, width // 3 : 2 * width // 3]
            if np.isnan(ahead).all():
                print(result.doubt or "no reading ahead")
                continue
            print(f"nearest ahead: {np.nanmin(ahead):.2f} m")


if __name__ == "__main__":
    main(*sys.argv[1:])
