"""Frames and depth that stay on the GPU: `python examples/pycuda_frames.py BUNDLE IMAGE`.

It needs PyCUDA and the TensorRT back end.
"""

import sys
from pathlib import Path

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401 (the estimator uses the primary context too; `pycuda.autoinit` makes another)
from pycuda import driver, gpuarray

from wordepth.media.images import read_image
from wordepth_runtime import DepthEstimator


def main(bundle: str, image: Path) -> None:
    pixels, stream = np.array(read_image(image)), driver.Stream()
    with DepthEstimator(bundle, backend="tensorrt") as estimator:
        depth = gpuarray.empty(pixels.shape[:2], np.float32)
        # In an application, a capture or decoding kernel fills the frame on this stream.
        frame = gpuarray.to_gpu_async(pixels, stream=stream)
        # A GPUArray does not tell its stream, so the call has to.
        estimator.predict(frame, out=depth, stream=stream.handle)
        nearest = gpuarray.min(depth, stream=stream)  # It passes over NaN, which is no reading.
        stream.synchronize()
        print(f"nearest: {float(nearest.get()):.2f} m")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
