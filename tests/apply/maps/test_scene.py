"""A scene has the pixels that `classify` sees, and what is not ground is no data."""

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageCms
from rasterio.windows import Window

from fslkit import FslkitError
from fslkit.apply.maps import scene as scene_module
from fslkit.apply.maps.examples import read_examples
from fslkit.apply.maps.samples import take_samples
from fslkit.apply.maps.scene import open_scene
from fslkit.data.reading.images import Reader

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
ROWS, COLUMNS = np.indices((101, 149))
CORNERS = np.minimum(ROWS, 100 - ROWS) + np.minimum(COLUMNS, 148 - COLUMNS) < 25  # as after turning
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")  # red is blue


def seen(path, nodata=""):
    """The picture [H, W, 3] and its valid pixels, put together from two windows."""
    with open_scene(path, Reader(), nodata) as scene:
        halves = [Window(0, 0, 17, scene.height), Window(17, 0, scene.width - 17, scene.height)]
        pictures, valid = zip(*map(scene.picture, halves))
    return (255 * np.concatenate(pictures, 2)).round().transpose(1, 2, 0), np.concatenate(valid, 1)


def picture_of(pixels):
    return Image.fromarray(pixels.transpose(1, 2, 0))


@pytest.mark.parametrize("bits", [1, 4, 8, 12])
@pytest.mark.parametrize("zero", ["black", "white"])
def test_grey_of_any_depth_is_as_in_classify(site, bits, zero):
    grey = (site.pixels[:1] / 200 * (2**bits - 1)).round().clip(0, 2**bits - 1)
    path = site.write(grey.astype("uint16" if bits > 8 else "uint8"), nbits=bits, photometric=f"minis{zero}")
    picture, valid = seen(path)
    assert valid.all() and np.array_equal(picture, Reader().fitted([path])(path))
    assert (picture[50, 10, 0] < picture[50, 120, 0]) == (zero == "black") and np.ptp(picture) > 200


FORMS = "CMYK.tif LAB.tif P.tif YCbCr.jp2 P.png profile.tif profile.png profile.webp turned.png pages.tif"


@pytest.mark.parametrize("form", FORMS.split())
def test_colours_are_as_in_classify(site, form):
    picture, path, kind = picture_of(site.pixels), site.folder / form, form.split(".")[0]
    exif, (red, *others) = Image.Exif(), picture.split()
    exif[274] = 6
    if kind == "pages":
        red.save(path, save_all=True, append_images=others, description="ImageJ=1.54\nchannels=3\n")
    elif kind in ("profile", "turned"):
        picture.save(path, **({"exif": exif} if kind == "turned" else {"icc_profile": SWAPPED}))
    else:
        picture.convert(kind).save(path)
    assert np.array_equal(seen(path)[0], Reader()(path))


@pytest.mark.parametrize("name", ["a.png", "palette.png", "a.webp", "a.gif", "turned.tif"])
def test_what_is_transparent_is_no_data_in_any_format(site, name):
    picture = picture_of(np.concatenate([site.pixels, 255 * ~CORNERS[None]]).astype("uint8"))
    picture = picture.quantize() if name == "palette.png" else picture
    picture.save(site.folder / name, lossless=True, tiffinfo={274: 3})
    assert np.array_equal(seen(site.folder / name, "none")[1], ~CORNERS)


@pytest.mark.parametrize("bands", [np.s_[:1], np.s_[:]], ids=["one band", "all"])
@pytest.mark.parametrize(
    ("fill", "tagged"), [(-9999, True), (0, True), (-3.4028235e38, False), (-999, False)]
)
def test_a_gap_is_no_data_and_changes_nothing_else(site, fill, tagged, bands):
    values = site.pixels.astype("float32") / 800
    clean = seen(site.write(values))[0]
    values[bands, 40:44, 5:140] = fill
    picture, valid = seen(site.write(values, nodata=fill if tagged else None))
    assert np.array_equal(valid, (values != fill).all(0)) and np.abs(picture - clean)[valid].max() <= 2


def test_a_gap_in_a_further_band_leaves_the_pixel_on_the_map(site):
    values = site.pixels[[0, 1, 2, 1]].astype("uint16")
    values[3, 40] = 0
    with open_scene(site.write(values, nodata=0), Reader((1, 2, 3))) as scene:
        bands, valid = scene.bands(Window(0, 0, 149, 101))
    assert valid.all() and np.array_equal(np.isnan(bands), values == 0)


@pytest.mark.parametrize("overview", [1000, 50], ids=["small", "large"])
@pytest.mark.parametrize("form", ["8 bits", "16 bits", "plain"])
def test_a_white_border_is_no_data_and_a_white_roof_is_not(site, form, overview, monkeypatch, capsys):
    monkeypatch.setattr(scene_module, "OVERVIEW", overview)
    site.pixels[:, CORNERS] = site.pixels[:, 45:55, 110:120] = 255
    path = site.write(site.pixels * (np.uint16(257) if form == "16 bits" else np.uint8(1)))
    if form == "plain":
        picture_of(site.pixels).save(path := site.folder / "a.png")
    assert np.array_equal(seen(path)[1], ~CORNERS)
    assert "has a border of the value" in capsys.readouterr().out
    assert seen(path, "none")[1].all()


def test_a_white_sky_or_a_roof_at_the_edge_is_no_border(site):
    site.pixels[:, :10, 30:90] = 255
    assert seen(site.write())[1].all()
    assert seen(site.write(), "255")[1].sum() == 101 * 149 - 600
    site.pixels[:, :10] = 255
    picture_of(site.pixels).save(site.folder / "photo.png")
    assert seen(site.folder / "photo.png")[1].all()
    with pytest.raises(FslkitError, match="--nodata takes a number"):
        seen(site.write(), "white")


def test_an_example_on_a_white_border_asks_whether_it_is_snow(site):
    site.pixels[:, :20, :20] = 255
    examples = read_examples([*site.points[1:], (*site.xy(5, 5), "snow")], "", "")
    with (
        open_scene(site.write(), Reader()) as scene,
        pytest.raises(FslkitError, match="snow.*border.*--nodata none"),
    ):
        take_samples(scene, examples, "")
    with open_scene(site.write(), Reader(), "none") as scene:
        assert "snow" in take_samples(scene, examples, "").classes


@pytest.mark.parametrize(("value", "tag"), [(0, 0), (0, None), (255, 255), (255, None)])
def test_a_border_that_jpeg_has_speckled(site, value, tag, capsys):
    site.pixels[:, CORNERS] = value
    path = site.write(compress="jpeg", photometric="ycbcr", jpeg_quality=90, nodata=tag)
    with rasterio.open(path) as file:
        speckles = (file.read() != value).any(0) & CORNERS
    valid = seen(path)[1]
    assert speckles.sum() > 500 and (valid & CORNERS).sum() < speckles.sum() / 4 and valid[~CORNERS].all()
    assert "Compression has blurred its rim" in capsys.readouterr().out
    with open_scene(path, Reader()) as scene:
        assert np.array_equal(scene.picture(Window(0, 0, 149, 101))[1], valid)
