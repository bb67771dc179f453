"""Image files as cameras and people save them."""

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image

from helpers import photo_truth
from wordepth.media.images import read_photograph
from wordepth_runtime import Intrinsics, WordepthError
from wordepth_runtime.lens import Lens

Tag = ExifTags.Base
# A 10 mm lens on 200 pixels a millimetre, at ten times the size of the pictures here.
SENSOR = {Tag.FocalLength: 10.0, Tag.FocalPlaneXResolution: 5080.0, Tag.ExifImageWidth: 1600, Tag.ExifImageHeight: 1200}


def saved(path, pixels, tags=None, orientation=1):
    exif = Image.Exif()
    exif[Tag.Orientation], exif[ExifTags.IFD.Exif] = orientation, tags or {}
    Image.fromarray(pixels).save(path, **{"exif": exif.tobytes()} if tags else {})
    return path


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.png", "a.heic", "a.avif"])
def test_each_format_keeps_its_picture_its_turn_and_its_lens(photo, tmp_path, name):
    view = photo[:480:4, :640:4]
    frame, lens = read_photograph(saved(tmp_path / name, np.rot90(view), SENSOR, orientation=6), None)
    assert np.abs(frame.astype(int) - view).mean() < 12
    assert lens.intrinsics == Intrinsics(200, 200, 79.5, 59.5)


@pytest.mark.parametrize(
    ("tags", "focal"),
    [
        (SENSOR | {Tag.FocalPlaneXResolution: 2000.0, Tag.FocalPlaneResolutionUnit: 3}, 200),
        ({Tag.FocalLength: 4.0, Tag.FocalPlaneXResolution: 50.0, Tag.FocalPlaneResolutionUnit: 4}, 200),
        (SENSOR | {Tag.FocalLengthIn35mmFilm: 26}, 120.2),
        (SENSOR | {Tag.FocalLengthIn35mmFilm: 0}, 200),
        (SENSOR | {Tag.FocalPlaneResolutionUnit: 1}, None),
        ({Tag.FocalLength: 4.0}, None),
    ],
)
def test_exif_gives_a_focal_length_only_with_the_sensors_scale(photo, tmp_path, tags, focal):
    _, lens = read_photograph(saved(tmp_path / "a.jpg", photo[:120, :160], tags), None)
    assert (lens and lens.intrinsics.fx) == pytest.approx(focal, abs=0.1)


def test_a_cropped_photograph_needs_its_intrinsics(photo, tmp_path):
    path, lens = saved(tmp_path / "a.jpg", photo[:120, :120], SENSOR), Lens(Intrinsics(200, 200, 60, 60))
    with pytest.raises(WordepthError, match=r"cropped.*--intrinsics"):
        read_photograph(path, None)
    assert read_photograph(path, lens)[1] is lens


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_grey_of_any_depth_in_16_bits_is_a_photograph(photo, tmp_path, bits):
    for grey in (photo[:, :, 1], skimage.data.camera(), skimage.data.coffee()[:, :, 1]):
        frame, _ = read_photograph(saved(tmp_path / "a.png", grey.astype(np.uint16) << bits - 8), None)
        np.testing.assert_array_equal(frame[:, :, 0], grey)


def test_colour_that_would_lose_its_bits_is_refused(photo, tmp_path):
    cv2.imwrite(tmp_path / "a.png", photo[:40, :40].astype(np.uint16) << 2)
    with pytest.raises(WordepthError, match="16 bits"):
        read_photograph(tmp_path / "a.png", None)


def test_a_depth_image_is_no_photograph(photo, tmp_path):
    depth = (photo_truth() * 1000).astype(np.uint16)
    sparse = depth * (np.random.default_rng(0).random(depth.shape) < 0.05)
    for name, levels in [("a.png", depth), ("b.png", sparse), ("c_depth.png", photo[:, :, 1].astype(np.uint16))]:
        with pytest.raises(WordepthError, match="looks like a depth image"):
            read_photograph(saved(tmp_path / name, levels), None)
        assert read_photograph(tmp_path / name, None, vouched=True)[0].any()
