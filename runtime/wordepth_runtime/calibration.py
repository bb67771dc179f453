from wordepth_runtime.lens import Lens as Calibration  # noqa: F401
