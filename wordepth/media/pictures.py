"""Depth as something to look at, always beside its scale."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from ttf_opensans import OPENSANS_REGULAR

from wordepth_runtime.measurement import Measurement
from wordepth_runtime.scans import Scan

Stops = Sequence[tuple[int, int, int]]
# Near is light and far is dark, so that the order survives colour blindness and grey print.
_DEPTH_STOPS: Stops = ((255, 250, 190), (253, 190, 70), (235, 100, 60), (170, 45, 120), (75, 40, 140), (15, 20, 65))
_ERROR_STOPS: Stops = ((0, 0, 0), (150, 20, 20), (250, 140, 20), (255, 255, 220))
_NO_READING = (128, 128, 128)
_MAX_ERROR = 0.5
_TICKS = 5
_GAP = 6
_MAX_PANEL_SIDE = 960
MAX_SCAN_METRES = 5
_OBSTACLE, _RING = (200, 20, 20), (185, 185, 185)


def limits_of(depths: NDArray[np.float32]) -> tuple[float, float]:
    """A colour scale for these depths that ignores a few strays."""
    near, far = np.nanpercentile(depths, (0.5, 99.5))
    return float(near) / 1.05, float(far) * 1.05


def depth_picture(depth: NDArray[np.float32], limits: tuple[float, float]) -> Image.Image:
    """Colour follows the logarithm of depth between `limits`. Grey is no reading."""
    near, far = limits
    shares = np.log(np.fmax(depth, near) / near) / np.log(far / near)
    labels = [f"{metres:.2g} m" for metres in np.geomspace(near, far, _TICKS)]
    return _with_scale(shares, depth > 0, _DEPTH_STOPS, labels)


def error_picture(depth: NDArray[np.float32], truth: NDArray[np.float32], counts: NDArray[np.bool_]) -> Image.Image:
    errors = np.abs(depth - truth) / np.where(counts, truth, 1)
    labels = [f"{100 * error:g}%" for error in np.linspace(0, _MAX_ERROR, _TICKS)]
    return _with_scale(errors / _MAX_ERROR, counts, _ERROR_STOPS, labels)


def comparison(
    frame: NDArray[np.uint8],
    depth: NDArray[np.float32],
    truth: NDArray[np.float32],
    counts: NDArray[np.bool_],
    title: str,
) -> Image.Image:
    """The frame, its depth and the truth on one scale, and the error where `counts`."""
    limits = limits_of(np.concatenate([depth[counts & (depth > 0)], truth[counts]]))
    panels = [
        (title, Image.fromarray(frame)),
        ("depth", depth_picture(depth, limits)),
        ("measured depth", depth_picture(truth, limits)),
        ("relative error", error_picture(depth, truth, counts)),
    ]
    return sheet(panels, columns=2)


def scan_picture(scan: Scan, size: tuple[int, int], reach: float) -> Image.Image:
    """From above, with a ring for each metre. White was seen to be clear, red is an obstacle and grey is unknown."""
    width, height = size
    picture = Image.new("RGB", size, _NO_READING)
    draw, (font, _) = ImageDraw.Draw(picture), _font(width)
    pixels_a_metre = max(1, height - 2 * _GAP) / reach

    def at(angle: float, metres: float) -> tuple[float, float]:
        pixels = metres * pixels_a_metre
        return width / 2 - pixels * math.sin(angle), height - _GAP - pixels * math.cos(angle)

    for angle, metres in zip(scan.angles, scan.ranges.tolist(), strict=True):
        if not math.isnan(metres):
            ends = [at(angle + side * scan.angle_increment / 2, min(metres, reach)) for side in (-1, 1)]
            draw.polygon([at(0, 0), *ends], "white")
    for metres in range(1, int(reach) + 1):
        draw.circle(at(0, 0), metres * pixels_a_metre, outline=_RING)
        draw.text(at(0, metres), f" {metres} m", "black", font, "lt")
    for angle, metres in zip(scan.angles, scan.ranges.tolist(), strict=True):
        if metres <= reach:
            draw.circle(at(angle, metres), max(1, height // 120), _OBSTACLE)
    return picture


def side_by_side(frame: NDArray[np.uint8], result: Measurement, limits: tuple[float, float], title: str) -> Image.Image:
    """The frame, its depth and, with a mount, its scan, small enough together for any video player."""
    picture = Image.fromarray(frame)
    picture.thumbnail((_MAX_PANEL_SIDE, _MAX_PANEL_SIDE))
    depth = np.asarray(Image.fromarray(result.depth).resize(picture.size, Image.Resampling.NEAREST))
    panels = [(title, picture), (f"depth: {result.doubt}" if result.doubt else "depth", depth_picture(depth, limits))]
    if result.mount:
        reach = min(limits[1], MAX_SCAN_METRES)
        panels.append(("obstacles from above", scan_picture(result.scan(), picture.size, reach)))
    return sheet(panels, columns=len(panels))


def sheet(panels: Sequence[tuple[str, Image.Image]], columns: int) -> Image.Image:
    """Titled pictures in rows."""
    width = max(picture.width for _, picture in panels)
    font, line = _font(width)
    height = max(picture.height for _, picture in panels) + line
    rows = -(-len(panels) // columns)
    page = Image.new("RGB", (columns * (width + _GAP) - _GAP, rows * height), "white")
    for index, (title, picture) in enumerate(panels):
        left, top = index % columns * (width + _GAP), index // columns * height
        panel = Image.new("RGB", (width, height), "white")  # Of its own, so that a long title stops at its edge.
        text = unicodedata.normalize("NFC", " ".join(title.split()))  # macOS keeps an accent apart from its letter.
        ImageDraw.Draw(panel).text((2, line / 2), text, "black", font, anchor="lm")
        panel.paste(picture, (0, line))
        page.paste(panel, (left, top))
    return page


def _font(width: int) -> tuple[ImageFont.FreeTypeFont, int]:
    """With the height of a line. Pillow's own font has no accents."""
    size = max(10, width // 32)
    return ImageFont.truetype(OPENSANS_REGULAR.path, size), size * 3 // 2


def _coloured(shares: NDArray[np.floating], stops: Stops) -> Image.Image:
    levels = np.linspace(0, len(stops) - 1, 256)
    palette = np.stack([np.interp(levels, range(len(stops)), channel) for channel in zip(*stops, strict=True)], 1)
    picture = Image.fromarray((np.nan_to_num(shares).clip(0, 1) * 255 + 0.5).astype(np.uint8))
    picture.putpalette(palette.round().astype(np.uint8).tobytes())
    return picture.convert("RGB")


def _with_scale(shares: NDArray[np.floating], known: NDArray[np.bool_], stops: Stops, labels: list[str]) -> Image.Image:
    height, width = shares.shape
    font, line = _font(width)
    page = Image.new("RGB", (width, height + 2 * line), "white")
    page.paste(_NO_READING, (0, 0, width, height))
    page.paste(_coloured(shares, stops), mask=Image.fromarray(known))
    page.paste(_coloured(np.tile(np.linspace(0, 1, width), (line - _GAP, 1)), stops), (0, height + _GAP))
    for index, label in enumerate(labels):
        anchor = {0: "lm", len(labels) - 1: "rm"}.get(index, "mm")
        ImageDraw.Draw(page).text(
            (width * index / (len(labels) - 1), height + 1.5 * line), label, "black", font, anchor
        )
    return page
