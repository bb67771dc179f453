"""The cases that both runtimes have to answer alike."""

import json
import os
import random
import sys
import unicodedata

import numpy as np
from msgspec.structs import replace

from wordepth.captions.words import INDOOR_OBJECTS, INDOOR_PLACES
from wordepth_runtime import Intrinsics
from wordepth_runtime.bundle import FRAME_GRAPHS, Arithmetic, read_manifest
from wordepth_runtime.bundle_writer import seal

FRAME = np.zeros((48, 64, 3), np.uint8)
ENCODINGS = ("rgb8", "bgr8", "rgba8", "bgra8", "mono8", "mono16", "yuyv", "uyvy", "nv12", "yuv422", "yuv422_yuy2")

_FRAGMENTS = (
    *("Café", "cafe\u0301", "Ångström", "ÑANDÚ", "Straße", "ẞ", "İstanbul", "ǅ", "J\u030c", "a\u0323\u0307\u0301"),
    *(
        "ΟΔΟΣ",
        "Σ",
        "Σ'",
        "\u0345Σ",
        "Кухня",
        "部屋の机",
        "غرفة",
        "חדר",
        "रसोई",
        "ห้อง",
        "부엌",
        "\u1107\u116e",
        "\ufb01",
    ),
    *("🙂", "🛋\ufe0f", "👩\u200d🔧", "🇳🇿", "👍🏽", "\U00010400"),
    *("\u2018", "\u2019", "\u201c", "\u201d", "\u201e", "\u02bc", "'", '"', "'s", "\u2019LL", "'re", "'VE", "'d", "'r"),
    *("0", "1984", "3.5", "½", "²", "٣", "Ⅷ", "!?", "...", "-", "&amp;", "</w>", "<|endoftext|>", "\x00", "\x7f"),
    *("\ufeff", "\u200b", "\u00ad", "\u180e", "aaaaaaa", "!!!!!!!"),
)
_GAPS = ("", "", " ", " ", " ", ", ", "  ", "\t", "\r\n", "\u00a0", "\u3000", "\u2028", "\x1c", "\x85")


def generated_captions(count):
    chooser, words = random.Random(0), (*INDOOR_PLACES, *INDOOR_OBJECTS)

    def part():
        text = chooser.choice(chooser.choice([words, _FRAGMENTS]))
        return chooser.choice([str, str, str.upper, str.title])(text) + chooser.choice(_GAPS)

    return ["".join(part() for _ in range(chooser.randint(1, 12))) for _ in range(count)]


def captions_across_unicode(stride):
    """Python's tables may be older than ICU's, so these keep to the characters that Python knows."""
    known = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    known.remove("\u0295")  # Unicode 17 no longer counts it as lower case, so a sigma before it ends a word.
    return [f"a{character}1{character} AΣ{character} {character}\u0301" for character in known[::stride]]


def encoded(rgb, encoding):
    """A frame with padded rows. Its colours are not true, but its bytes all differ, so a wrong layout shows."""
    if encoding == "mono16":
        frame = rgb[:, :, 0].astype("<u2") * 256 + rgb[::-1, :, 1]
    elif encoding == "nv12":
        frame = np.vstack([rgb[:, :, 1], rgb[::2, :, ::2][:, ::2].reshape(len(rgb) // 2, -1)])
    elif encoding == "mono8":
        frame = rgb[:, :, 1]
    else:
        frame = np.dstack([rgb, rgb[::-1, :, 0]])[:, :, : 2 if "y" in encoding else len(encoding) - 1]
    return np.concatenate([frame, frame[:, :7]], axis=1).copy(order="C")[:, :-7]


def scattered_points(count):
    """Each has a depth of its own, so keeping any other ones would show. Some are out of view, or no points at all."""
    generator = np.random.default_rng(count)
    points = generator.uniform((-0.5, -0.4, 1), (0.5, 0.4, 1), (count, 3)) * generator.uniform(2, 3, (count, 1))
    return np.vstack([points, [(0, 0, 2), (0, 0, -2), (0, 0, 0), (np.nan, 0, 2), (0, 0, np.inf)]]).astype(np.float32)


def assert_same_maps(ours, expected, rtol=1e-5):
    """Rounding may move a pixel across the edge of a gap."""
    assert ours.shape == expected.shape
    assert np.mean(np.isnan(ours) != np.isnan(expected)) < 1e-3
    both = ~np.isnan(ours + expected)
    assert both.any()
    np.testing.assert_allclose(ours[both], expected[both], rtol=rtol)


BAD_CALLS = [
    ({"frame": FRAME[:0]}, "64x0 frame is outside the limits"),
    ({"frame": np.zeros((1, 16385, 3), np.uint8)}, "16384 pixels a side"),
    ({"encoding": "bayer_rggb8"}, "'bayer_rggb8' is not supported; use one of rgb8"),
    ({"frame": FRAME[:, :63, :2], "encoding": "yuyv"}, "even width"),
    ({"frame": FRAME[:, :63, 0], "encoding": "nv12"}, "even"),
    ({"caption": " \n\u3000"}, "the caption is empty"),
    ({"caption": "chair " * 76}, "has 78 tokens and CLIP reads 77"),
    ({"caption": "é" * 2001}, "has 2001 characters; the limit is 2000"),
    ({"caption": "bad \udcff byte"}, "not valid Unicode"),
    ({"intrinsics": Intrinsics(3.6, 3.6, 32, 24)}, "of 3.6 gives a 64x48 frame a field of view of 167 .* millimetres"),
    ({"intrinsics": Intrinsics(5000, 5000, 32, 24)}, "field of view of 1 degrees"),
    ({"intrinsics": Intrinsics(100, 100, 320, 24)}, r"principal point \(320, 24\) lies outside the 64x48 frame"),
    ({"intrinsics": Intrinsics(30, 30, 15.5, 11.5)}, "far from the centre of the 64x48 frame, .* about 32x24; .* crop"),
    ({"intrinsics": Intrinsics(50, 50, 32, 24, (640, 480))}, "are for 640x480, and this frame is 64x48"),
    ({"mask": FRAME[1:, :, 0] > 0}, "a mask is .* of the frame's"),
]


def replaced(name, change, *, reseal=False):
    """A change to a bundle whose files may be hard links. With `reseal`, the manifest vouches for the new content."""

    def damage(folder):
        content = change((folder / name).read_bytes())
        (folder / name).unlink()
        (folder / name).write_bytes(content)
        if reseal:
            seal(folder, read_manifest(folder))

    return damage


def manifest_with(**changes):
    return replaced("manifest.json", lambda content: json.dumps(json.loads(content) | changes).encode())


def add_cpu_graphs(folder, **changes):
    """The same graphs again, as the pair that is kept for the CPU."""
    for graph in FRAME_GRAPHS:
        os.link(folder / f"{graph}.onnx", folder / f"{graph}.cpu.onnx")
    manifest = read_manifest(folder)
    seal(folder, replace(manifest, cpu=Arithmetic("int8", manifest.tolerance), **changes))


def _manifest_edit(old, new):
    return replaced("manifest.json", lambda content: content.replace(old, new, 1))


_BAD_MANIFEST = r"manifest\.json is damaged"
DAMAGE = {
    "truncated": (replaced("decoder.onnx", lambda c: c[:-9]), r"decoder\.onnx is damaged: it has \d+ bytes instead"),
    "altered": (replaced("sampler.onnx", lambda c: c[:-9] + b"123456789"), r"sampler\.onnx is damaged: .* its hash"),
    "not a graph": (replaced("sampler.onnx", lambda c: c[:999], reseal=True), r"cannot load .*sampler\.onnx"),
    "missing": (lambda folder: (folder / "text_vae.onnx").unlink(), r"cannot give text_vae\.onnx: No such file"),
    "no manifest": (lambda folder: (folder / "manifest.json").unlink(), r"has no manifest\.json"),
    "altered latents": (replaced("latents.json", lambda c: c.replace(b"1", b"2")), r"latents\.json is damaged"),
    "not latents": (replaced("latents.json", lambda _: b'{"a": 1}', reseal=True), r"latents\.json is damaged"),
    "not a reference": (replaced("reference.npz", lambda c: c[:999], reseal=True), r"reference\.npz is damaged"),
    "tight tolerance": (manifest_with(tolerance=1e-12), "from the bundle's reference"),
    "newer": (manifest_with(format_version=7, grid=None), "has bundle format 7; this release reads formats 1 to 2"),
    "outside": (_manifest_edit(b'"decoder', b'"../decoder'), r"lists the foreign file \.\./decoder\.onnx"),
    "no files": (manifest_with(files={}), r"it lacks decoder\.onnx"),
    "cut short": (replaced("manifest.json", lambda content: content[:99]), _BAD_MANIFEST),
    "junk after a NUL": (replaced("manifest.json", lambda content: content + b"\0junk"), _BAD_MANIFEST),
    "a list": (replaced("manifest.json", lambda _: b"[]"), _BAD_MANIFEST),
    "not a hash": (_manifest_edit(b'"sha256": "', b'"sha256": "g'), f"{_BAD_MANIFEST}.*sha256"),
    "huge number": (_manifest_edit(b'"tolerance": ', b'"tolerance": 1e999, "was": '), _BAD_MANIFEST),
    "no scale": (manifest_with(scale=0), f"{_BAD_MANIFEST}.*scale"),
    "true scale": (manifest_with(scale=True), f"{_BAD_MANIFEST}.*scale"),
    "half a pixel": (manifest_with(grid={"width": 2.5, "height": 2}), rf"{_BAD_MANIFEST}.*grid\.width"),
    "one limit": (manifest_with(depth_range=[1]), f"{_BAD_MANIFEST}.*depth_range"),
    "precision": (manifest_with(precision="fp8"), f"{_BAD_MANIFEST}.*precision"),
    "no cpu graphs": (manifest_with(cpu={"precision": "int8", "tolerance": 1}), r"it lacks decoder\.cpu\.onnx"),
    "cpu precision": (manifest_with(cpu={"precision": "fp8", "tolerance": 1}), f"{_BAD_MANIFEST}.*cpu.precision"),
    "robot": (manifest_with(robot=1), f"{_BAD_MANIFEST}.*robot"),
    "centimetres": (manifest_with(mount={"height": 30, "up": [0, -1, 0]}), f"{_BAD_MANIFEST}.*height"),
    "short up": (manifest_with(mount={"height": 1, "up": [0, -1]}), f"{_BAD_MANIFEST}.*up"),
    "useless mount": (manifest_with(robot=False, mount={"height": 1, "up": [0, -1, 0]}), "its graphs cannot take"),
    "no lens": (manifest_with(camera={"width": 4, "height": 3, "focal": -1}), f"{_BAD_MANIFEST}.*camera"),
    "odd lens": (manifest_with(camera={"width": 4, "height": 3, "focal": 4, "fx": 2}), f"{_BAD_MANIFEST}.*camera"),
}
