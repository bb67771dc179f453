"""The C++ runtime behind the Python runtime's interface, so that one test can call either. See driver.cpp."""

import itertools
import json
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from wordepth_runtime import Intrinsics, Mount, PointCloud, Scan, WordepthError

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
PROGRAMS = BUILD / "cpp-tests/tests"


@dataclass
class CppLatent:
    number: int
    address: int = 0
    caption: str = ""
    mu: tuple = ()
    sigma: tuple = ()


@dataclass
class RawFrame:
    """An ImageView's fields, taken on trust."""

    content: bytes
    width: int
    height: int
    row_bytes: int


def as_hex(caption):
    return (caption if isinstance(caption, bytes) else caption.encode(errors="surrogatepass")).hex()


def as_text(*numbers):
    return [repr(float(number)) for number in numbers]


def raw_frame(frame, encoding):
    """Rows keep their padding, which is filled with noise. The last row has none."""
    if isinstance(frame, RawFrame):
        return frame
    rows = np.ascontiguousarray(frame).view(np.uint8).reshape(len(frame), frame[:1].nbytes)
    step = max(frame.strides[0], rows.shape[1])
    padded = np.random.default_rng(0).integers(0, 256, (len(rows), step), np.uint8)
    padded[:, : rows.shape[1]] = rows
    content = padded.tobytes()[: padded.size - step + rows.shape[1]]
    return RawFrame(content, frame.shape[1], len(frame) * 2 // 3 if encoding == "nv12" else len(frame), step)


@dataclass
class CppMeasurement:
    """Its scan and cloud are those of the estimator's latest measurement."""

    estimator: CppEstimator
    depth: np.ndarray
    error: np.ndarray
    doubt: str | None
    intrinsics: Intrinsics
    mount: Mount | None

    def overwrite(self, depth, error, mount):
        files = {"depth_file": self.estimator.file_of(depth), "error_file": self.estimator.file_of(error)}
        self.estimator.call("overwrite", mount=as_text(mount.height, *mount.up), **files)

    def scan(self, **heights):
        angles = self.estimator.call("scan", file=(file := self.estimator.file_of(b"")), **heights)
        return Scan(np.fromfile(file, np.float32), **angles)

    def cloud(self, stride=1):
        self.estimator.call("cloud", file=(file := self.estimator.file_of(b"")), stride=stride)
        return PointCloud(np.fromfile(file, np.float32).reshape(-1, 3), None)


class CppEstimator:
    """Closing it checks that the library printed nothing, and that the sanitizers found nothing."""

    def __init__(self, bundle, backend="auto", threads=0, cache_size=1024, program="driver"):
        self._resources, self._names = ExitStack(), map(str, itertools.count())
        self._folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        with (self._folder / "stderr").open("w") as errors:
            self._process = subprocess.Popen(
                PROGRAMS / program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        try:
            self.open(bundle, backend, threads, cache_size)
        except BaseException:
            self.close()
            raise

    def open(self, bundle, backend="auto", threads=0, cache_size=1024):
        """Replaces the estimator. Its latents stay."""
        opened = self.call("open", bundle=str(bundle), backend=backend, threads=threads, cache_size=cache_size)
        self.backend, self.precision = opened["backend"], opened["precision"]

    def call(self, name, **arguments):
        print(json.dumps({"name": name, **arguments}), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, (self._folder / "stderr").read_text()
        self.reply = json.loads(line)
        if "error" in self.reply:
            raise WordepthError(self.reply["error"])
        return self.reply

    def start(self, name, **arguments):
        """Makes the call on a new thread, and returns a function that waits for it."""
        job = next(self._names)
        self.call("start", job=job, command={"name": name, **arguments})
        return lambda: self.call("finish", job=job)

    def encode(self, caption):
        return CppLatent(**self.call("encode", caption=as_hex(caption)))

    def is_blank(self, frame, *, encoding="rgb8"):
        return self.call("is_blank", frame=self._frame(frame, encoding))["blank"]

    def measure(self, frame, caption=None, *, size="frame", **priors):
        files = {"depth_file": self.file_of(b""), "error_file": self.file_of(b"")}
        reply = self.call("measure", request=self._request(frame, caption, **priors), size=size, **files)
        depth, error = (np.fromfile(file, np.float32).reshape(reply["shape"]) for file in files.values())
        mount = reply["mount"] and Mount(**reply["mount"])
        return CppMeasurement(self, depth, error, reply["doubt"], Intrinsics(*reply["intrinsics"]), mount)

    def predict(self, frame, caption=None, **options):
        depth = self.predict_batch([frame], caption, **options)
        return depth if "out" in options else depth[0]

    def predict_batch(self, frames, captions=None, **options):
        return self.start_batch(frames, captions, **options)()

    def start_batch(self, frames, captions, *, out=None, size="frame", on_device=False, **priors):
        priors["caption"] = captions
        requests = [
            self._request(frame, **{name: own[index] if isinstance(own, list) else own for name, own in priors.items()})
            for index, frame in enumerate(frames)
        ]
        file, count = self._folder / next(self._names), None if out is None else out.size
        wait = self.start(
            "predict", requests=requests, size=size, count=count, on_device=on_device, depth_file=str(file)
        )

        def depth():
            try:
                reply = wait()
            finally:
                if out is not None and file.exists():
                    out.flat = np.fromfile(file, np.float32)
            return np.fromfile(file, np.float32).reshape(reply["shape"]) if out is None else out

        return depth

    def close(self):
        with self._resources:
            output, _ = self._process.communicate()
            printed = output + (self._folder / "stderr").read_text()
            assert (self._process.returncode, printed) == (0, ""), printed

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def file_of(self, content):
        file = self._folder / next(self._names)
        file.write_bytes(bytes(content))
        return str(file)

    def _request(
        self, frame, caption, encoding="rgb8", intrinsics=None, mount=None, points=None, mask=None, ignore_doubt=False
    ):
        return {
            "frame": self._frame(frame, encoding),
            "caption": caption.number if isinstance(caption, CppLatent) else caption and as_hex(caption),
            "intrinsics": intrinsics and [*as_text(*astuple(intrinsics)), *(getattr(intrinsics, "size", None) or ())],
            "mount": mount and as_text(mount.height, *mount.up),
            "points": None if points is None else self.file_of(np.asarray(points, np.float32)),
            "mask": None if mask is None else self._frame(mask, "mono8"),
            "ignore_doubt": ignore_doubt,
        }

    def _frame(self, frame, encoding):
        raw = raw_frame(frame, encoding)
        return {"file": self.file_of(raw.content), "encoding": encoding} | {
            name: getattr(raw, name) for name in ("width", "height", "row_bytes")
        }
