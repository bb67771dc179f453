"""A lens from the command line, or from the file that a camera's driver or a calibration tool wrote."""

import math
import re
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from wordepth.media.settings_files import Setting, read_settings
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.distortion import BROWN_MODELS, FISHEYE_MODELS, Distortion, plain_name
from wordepth_runtime.errors import WordepthError, explained
from wordepth_runtime.lens import Lens, lens_of_matrices

_BROWN_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_TERMS = ("k1", "k2", "k3", "k4")
_ROI = ("x_offset", "y_offset", "width", "height")
# Each quantity, and the keys that tools have for it, without case or punctuation.
_KEYS = {
    "fx": "fx flx fu focalx focallengthx",
    "fy": "fy fly fv focaly focallengthy",
    "cx": "cx ppx cu u0 principalpointx",
    "cy": "cy ppy cv v0 principalpointy",
    "focal": "f focal focallength",
    "centre": "principalpoint",
    "matrix": "k cameramatrix mtx intrinsics intrinsic intrinsicmatrix cameraintrinsics cameraintrinsic camk",
    "projection": "p projectionmatrix newcameramatrix newcameramtx",
    "width": "width w imagewidth imgwidth framewidth",
    "height": "height h imageheight imgheight frameheight",
    "size": "size resolution imagesize imgsize framesize imageshape imgshape shape dim imagedimension",
    "coefficients": "d dist distortion distortioncoefficients distortioncoeffs distortionparameters distcoeff "
    "distcoeffs distcoefs distcoef coeffs",
    "distortion_model": "distortionmodel distortiontype distmodel",
    "model": "model cameramodel modeltype type cameratype lensmodel lenstype",
    "fisheye": "fisheye fisheyemodel isfisheye",
    "binning_x": "binningx",
    "binning_y": "binningy",
    "depth_units": "depthunitspermetre depthunitspermeter",
} | {term: term for term in _BROWN_TERMS}
_QUANTITIES = {key: quantity for quantity, keys in _KEYS.items() for key in keys.split()}
# Their focal lengths are not a pinhole's.
_OTHER_PROJECTIONS = ("omni", "mei", "ds", "doublesphere", "eucm", "ucm", "scaramuzza", "equirectangular")

# Beside the section with the focal length, those that describe the same camera; and those that never do.
_SAME_CAMERA = re.compile("camera$|image|frame|resolution|size|dist|lens")
_NO_CAMERA = re.compile("board|pattern|square|grid|marker|target|viewer|mount")
_LIKE_A_SIZE = re.compile("width|height|size|shape|res|dim|rows|cols|columns|crop|roi|^[a-z]*[wh]$")
_LIKE_DISTORTION = re.compile(r"dist(?!ance)|coef|radial|tangential|prism|fisheye|^([kpsd]\d|kc|xi|tau[xy])$")
_SMALLEST_SIDE = 64
_WHAT_IS_READ = (
    "A camera file is YAML, JSON or XML for one camera, with fx, fy, cx and cy or a camera_matrix, or that matrix "
    "alone as text. For any other, give --intrinsics FX,FY,CX,CY"
)


def parse_intrinsics(text: str) -> Lens:
    with explained(f"--intrinsics takes four numbers or six, FX,FY,CX,CY[,WIDTH,HEIGHT], not {text!r}", ValueError):
        fx, fy, cx, cy, *size = re.split(r"[,;\s]+", text.strip())
        width, height = map(int, size) if size else (0, 0)
        return Lens(Intrinsics(float(fx), float(fy), float(cx), float(cy), (width, height) if size else None))


def read_lens(path: Path) -> Lens:
    """All that the file says of the lens, or an error that names what cannot be read."""
    try:
        return _CameraFile(read_settings(path)).lens()
    except WordepthError as error:
        raise WordepthError(f"cannot use the camera file {path}: {error}\n{_WHAT_IS_READ}") from None


class _CameraFile:
    def __init__(self, settings: list[Setting]) -> None:
        named = [(_quantity(setting), setting) for setting in settings]
        scopes = {s.scope: s.name for quantity, s in named if quantity in ("fx", "matrix", "focal", "projection")}
        if len(scopes) > 1:
            raise WordepthError(f"it has several cameras, or parts of them ({', '.join([*scopes.values()][:4])})")
        scope = next(iter(scopes), ())
        self._is_message = any(setting.scope[-1:] in (("header",), ("roi",)) for setting in settings)
        self._read: dict[str, Setting] = {}
        self._models: list[Setting] = []
        self._unread: list[Setting] = []
        for quantity, setting in named:
            own = setting.scope == scope[: len(setting.scope)]
            if not own and _NO_CAMERA.search(plain_name("".join(setting.scope))):
                continue
            if not (quantity and (own or "roi." in quantity or _SAME_CAMERA.search(plain_name(setting.scope[-1])))):
                self._unread.append(setting)
            elif quantity in ("model", "distortion_model", "fisheye"):
                self._models.append(setting)
            elif _numbers(first := self._read.setdefault(quantity, setting)) != _numbers(setting):
                raise WordepthError(f"{first.name} and {setting.name} disagree")

    def lens(self) -> Lens:
        model, matrix, projection = self._model(), self._matrix(), self._numbers("projection", 9, 12)
        if not (unsized := lens_of_matrices(matrix, projection, None, None)):
            raise WordepthError("it has neither fx, fy, cx and cy nor a camera_matrix, or they are zero")
        size = self._size(unsized.intrinsics)
        self._refuse_unread(has_size=bool(size))
        lens = lens_of_matrices(matrix, projection, size, self._distortion(model))
        assert lens
        roi = SimpleNamespace(**{field: self._whole(f"roi.{field}") for field in _ROI})
        if self._is_message:
            lens.check_drivers_size()
        lens = lens.as_captured(roi, self._whole("binning_x"), self._whole("binning_y"))
        [units] = self._numbers("depth_units", 1) or [lens.depth_units_per_metre]
        if units <= 0:
            raise WordepthError(f"depth_units_per_metre is above zero, not {units:g}")
        return Lens(lens.intrinsics, lens.distortion, lens.rectified, units)

    def _numbers(self, quantity: str, *counts: int) -> list[float]:
        if not (setting := self._read.get(quantity)):
            return []
        numbers = _numbers(setting)
        if counts and len(numbers) not in counts:
            wanted = " or ".join(map(str, counts))
            raise WordepthError(f"{setting.name or 'it'} has {len(numbers)} numbers, not {wanted}")
        return numbers

    def _whole(self, quantity: str) -> int:
        [number] = self._numbers(quantity, 1) or [0]
        if number < 0 or number % 1:
            raise WordepthError(f"{self._read[quantity].name} is a whole number of pixels, not {number:g}")
        return int(number)

    def _matrix(self) -> list[float]:
        """K by rows, or nothing."""
        bare = "matrix" in self._read and not self._read["matrix"].name  # Four bare numbers may be in any order.
        matrix = self._numbers("matrix", *(9, 12, 16) if bare else (4, 9, 12, 16))
        if len(matrix) > 9:
            matrix = np.reshape(matrix, (-1, 4))[:3, :3].ravel().tolist()
        if len(matrix) == 9 and not (matrix[2] or matrix[5]):  # Open3D and MATLAB write it by columns.
            matrix = np.reshape(matrix, (3, 3)).T.ravel().tolist()
        matrix = _matrix_of(*matrix) if len(matrix) == 4 else matrix
        parts = {name: self._numbers(name, 1) for name in ("fx", "fy", "cx", "cy")}
        if matrix:
            for (name, part), value in zip(parts.items(), (matrix[at] for at in (0, 4, 2, 5)), strict=True):
                if part and abs(part[0] - value) > 1:
                    raise WordepthError(f"{self._read[name].name} and {self._read['matrix'].name} disagree")
            return matrix
        focal = parts["fx"] + parts["fy"] or (self._numbers("focal", 1, 2) * 2)[:2]
        values = focal + (parts["cx"] + parts["cy"] or self._numbers("centre", 2))
        if 0 < len(values) < 4:
            raise WordepthError(f"it has no {' and no '.join(name for name, part in parts.items() if not part)}")
        return values and _matrix_of(*values)

    def _size(self, intrinsics: Intrinsics) -> tuple[int, int] | None:
        width, height = self._whole("width"), self._whole("height")
        if bool(width) != bool(height):
            raise WordepthError(f"it has {self._read['width' if width else 'height'].name}, but not the other side")
        if pair := self._numbers("size", 2, 3)[:2]:
            if min(pair) < 1 or any(side % 1 for side in pair):
                raise WordepthError(f"{self._read['size'].name} is a width and a height in pixels, not {pair}")
            if width and sorted(pair) != sorted((width, height)):
                raise WordepthError(f"{self._read['size'].name} and {self._read['width'].name} disagree")
            if not width:
                width, height = map(int, pair)
                if intrinsics.is_centred(height, width) and not intrinsics.is_centred(width, height):
                    return height, width  # NumPy's order.
        return (width, height) if width else None

    def _model(self) -> str | None:
        """ROS's name for the distortion model, if the file names one."""
        models = set()
        for setting in self._models:
            quantity, name = _quantity(setting), plain_name(setting.values[0])
            if quantity == "fisheye":
                name = "plumbbob" if name in ("0", "false", "no") else "fisheye"
            if name in _OTHER_PROJECTIONS:
                raise WordepthError(f"its {setting.name} is {name}; rectify the frames, and give their lens")
            if name in (*BROWN_MODELS, *FISHEYE_MODELS):
                models.add("plumb_bob" if name in BROWN_MODELS else "equidistant")
            elif quantity == "distortion_model" or "fisheye" in name or name in ("fov", "ftheta"):
                models.add(setting.values[0])
        if len(models) > 1:
            raise WordepthError(f"it names several distortion models: {', '.join(sorted(models)[:4])}")
        return next(iter(models), None)

    def _distortion(self, model: str | None) -> Distortion:
        terms = {term: self._numbers(term, 1)[0] for term in _BROWN_TERMS if term in self._read}
        order = _FISHEYE_TERMS if model == "equidistant" else _BROWN_TERMS
        if foreign := [term for term, value in terms.items() if value and term not in order]:
            raise WordepthError(f"a fisheye has k1 to k4, and no {self._read[foreign[0]].name}")
        listed, named = self._numbers("coefficients"), [terms.get(term, 0.0) for term in order]
        by_term = dict(zip(order, listed, strict=False))
        if listed and any(abs(value - by_term.get(term, 0)) > 1e-3 for term, value in terms.items()):
            raise WordepthError(f"{self._read['coefficients'].name} and the terms k1, k2 and so on disagree")
        four = len(listed) == 4 and "p1" not in terms if listed else set(terms) == set(_FISHEYE_TERMS)
        coefficients = listed or (named if any(named) else [])
        if four and any(coefficients) and not model:
            raise WordepthError(
                "four distortion coefficients may be a fisheye's or a plain lens's; add distortion_model, "
                "as equidistant or plumb_bob"
            )
        return Distortion(model or "plumb_bob", coefficients)

    def _refuse_unread(self, *, has_size: bool) -> None:
        for setting in self._unread:
            name, key, numbers = plain_name(setting.name), plain_name(setting.key), []
            with suppress(WordepthError):
                numbers = _numbers(setting)
            if _NO_CAMERA.search(key):
                continue
            if plain_name(setting.values[0]) in FISHEYE_MODELS and not (self._models or "name" in key):
                raise WordepthError(f"{setting.name} is not read; name the model as distortion_model")
            if any(numbers) and (_LIKE_DISTORTION.search(name) or _LIKE_DISTORTION.search(key)):
                raise WordepthError(f"{setting.name} is not read; name it distortion_coefficients, or remove it")
            if any(numbers) and setting.scope[-1:] == ("roi",) and key != "dorectify":
                raise WordepthError(f"{setting.name} is not read; a roi has {', '.join(_ROI)}")
            sides = [number for number in numbers[:2] if number >= _SMALLEST_SIDE and not number % 1]
            if sides and not has_size and (len(sides) == len(numbers) == 2 or _LIKE_A_SIZE.search(name)):
                raise WordepthError(f"{setting.name} is not read; give the frames' size as width and height")


def _quantity(setting: Setting) -> str | None:
    if [*map(plain_name, setting.scope[-1:])] == ["roi"]:
        return f"roi.{setting.key.lower()}" if setting.key.lower() in _ROI else None
    if not setting.name:
        return "matrix" if re.fullmatch(r"[-+.,;\s\deE\[\]]+", " ".join(setting.values)) else None
    quantity = _QUANTITIES.get(plain_name(setting.key))
    if plain_name(setting.key) == "distortion" and setting.values[0][0].isalpha():
        return "distortion_model"
    # As lone values, these are something else: a controller's gain, a map's resolution.
    lone = len(setting.values) == 1 and len(_words(setting)) == 1
    return None if lone and quantity in ("matrix", "projection", "size") else quantity


def _words(setting: Setting) -> list[str]:
    return re.findall(r"[^\s,;x\u00d7\[\]()]+", " ".join(setting.values))


def _numbers(setting: Setting) -> list[float]:
    with suppress(ValueError):
        if (numbers := list(map(float, _words(setting)))) and all(map(math.isfinite, numbers)):
            return numbers
    raise WordepthError(f"{setting.name or 'it'} holds {' '.join(setting.values)[:60]!r}, where finite numbers belong")


def _matrix_of(fx: float, fy: float, cx: float, cy: float) -> list[float]:
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]
