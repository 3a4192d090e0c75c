"""Files as people have them. The property tests are seeded: Hypothesis is derandomised in conftest."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fslkit import FslkitError, list_pictures
from fslkit.data import rasters
from fslkit.data.images import Reader

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PIXELS = np.random.RandomState(0).randint(0, 256, (6, 9, 3), dtype="uint8")
SAMPLES = Path(__file__).parents[3] / "shared" / "datasets" / "samples" / "eurosat-13-band"
read = Reader()


def write(path, values, driver="GTiff", **options):
    """Values [H, W, bands], as GDAL saves them."""
    height, width, count = values.shape
    with rasterio.open(
        path.with_name("new"), "w", driver, width, height, count, dtype=values.dtype, **options
    ) as f:
        f.write(values.transpose(2, 0, 1))
    return path.with_name("new").rename(path)


@st.composite
def pictures(draw):
    shape = (draw(st.integers(1, 19)), draw(st.integers(1, 19)), 3)
    return np.random.RandomState(draw(st.integers(0, 99))).randint(0, 256, shape, dtype="uint8")


NAMES = st.sampled_from(
    ["a.jpg", "B.JPG", "é ü.png", "図 1,2.tif", "$x$ #1?.tiff", "zip!a&b%20.TIF", "=1+1.bmp", "bare"]
)


@given(pictures(), st.sampled_from(["PNG", "TIFF", "BMP", "WEBP"]), st.integers(1, 8), NAMES)
def test_a_lossless_file_is_the_upright_picture_whatever_its_name(tmp_path_factory, pixels, kind, turn, name):
    picture, path = Image.fromarray(pixels), tmp_path_factory.mktemp("one") / name
    picture.getexif()[0x0112] = 1 if kind == "BMP" else turn
    picture.save(path, kind, lossless=True, exif=picture.getexif())
    assert list_pictures(path.parent) == [path]
    assert np.array_equal(read(path), ImageOps.exif_transpose(picture))


@given(
    pictures(),
    st.sampled_from([("uint16", 257), ("uint16", 16), ("int16", 40), ("float32", 1 / 255)]),
    NAMES,
    st.data(),
)
def test_a_deep_file_is_the_picture_that_it_was_made_from(tmp_path_factory, pixels, depth, name, data):
    kind, factor = depth
    forms = [{}, {"photometric": "RGB"}, {"interleave": "band"}, {"BIGTIFF": "YES"}, {"ENDIANNESS": "BIG"}]
    options = data.draw(st.sampled_from(forms + [{"driver": "PNG"}] * (kind == "uint16")))
    path = write(tmp_path_factory.mktemp("one") / name, (pixels * float(factor)).astype(kind), **options)
    assert np.array_equal(Reader(limits=(0, 255 * factor))(path), pixels)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("L", "JPEG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("P", "PNG"),
        ("P", "TIFF"),
        ("LA", "PNG"),
        ("RGBA", "TIFF"),
    ],
)
def test_other_colour_modes(tmp_path, mode, kind):
    colour = (102, 102, 102) if mode[0] == "L" else (204, 51, 102)
    Image.new("RGB", (8, 8), colour).convert(mode).save(tmp_path / "a.png", kind)
    assert read(tmp_path / "a.png").getpixel((3, 3)) == pytest.approx(colour, abs=2)


def test_hidden_colours_stay_hidden(tmp_path):
    clear = np.dstack([PIXELS, np.full((6, 9), 255, "uint8")])
    clear[:4, :, 3] = 0
    for name in ("a.png", "a.tif", "a.webp"):
        Image.fromarray(clear).save(tmp_path / name, lossless=True)
    write(tmp_path / "deep.png", clear.astype("uint16") * 257, "PNG")
    for path in list_pictures(tmp_path):
        assert np.array_equal(read(path), np.where(clear[..., 3:], PIXELS, 255)), path.name


def test_near_infrared_that_is_tagged_as_alpha_is_dropped(tmp_path):
    assert np.array_equal(read(write(tmp_path / "a.tif", np.dstack([PIXELS, PIXELS[..., 0] // 2]))), PIXELS)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_deep_grey_picture_is_turned_upright_also_as_a_pil_image(tmp_path, name):
    exif, grey = Image.Exif(), PIXELS[..., 0]
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey).astype("uint16") * 257).save(tmp_path / name, exif=exif)
    for source in (tmp_path / name, Image.open(tmp_path / name), Image.fromarray(grey / np.float32(255))):
        assert np.array_equal(read(source), np.dstack([grey] * 3))


def test_one_range_serves_the_job_and_leaves_out_no_data(tmp_path, capsys):
    dark, bright = (np.full((40, 40, 3), value, "int16") for value in (1000, 3000))
    dark[:30] = -9999
    gaps = np.where(dark < 0, np.nan, 1500).astype("float32")
    files = [
        write(tmp_path / f"{n}.tif", values, nodata=-9999) for n, values in enumerate([dark, bright, gaps])
    ]
    reader = Reader().fitted(files)
    assert reader.limits == (1000, 3000) and "from 1000 (black) to 3000" in capsys.readouterr().out
    assert [reader(file).getpixel((0, 39))[0] for file in files] == [0, 255, 64]
    assert reader(files[2]).getpixel((0, 0)) == (0, 0, 0)


def test_with_no_range_a_picture_that_would_be_black_is_refused(tmp_path):
    path = write(tmp_path / "a.tif", PIXELS.astype("uint16") * 16, photometric="RGB")
    for source in (path, Image.open(path)):
        with pytest.raises(FslkitError, match="a.tif holds uint16 values from .* --range"):
            read(source)


@pytest.mark.parametrize("kind", ["uint8", "uint16"])
def test_bands_are_chosen_and_never_guessed(tmp_path, kind):
    values = np.zeros((6, 9, 13), kind)
    values[..., [3, 2, 1]] = PIXELS
    path = write(tmp_path / "a.tif", values)
    assert np.array_equal(Reader((4, 3, 2), (0, 255))(path), PIXELS)
    with pytest.raises(FslkitError, match="13 bands and no colour tags.*--bands"):
        read(path)
    with pytest.raises(FslkitError, match="13 bands and no band 14"):
        Reader((14, 3, 2))(path)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the EuroSAT samples")
def test_real_sentinel_2_forests_are_darker_than_fields():
    reader = Reader((4, 3, 2)).fitted(list_pictures(SAMPLES))
    fields, forests = (
        [np.mean(reader(p)) for p in list_pictures(SAMPLES / name)] for name in ("AnnualCrop", "Forest")
    )
    assert 5 < min(forests) <= max(forests) < min(fields) < 250


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "deep.png", "deep.tif"])
def test_cut_and_huge_pictures_are_named(tmp_path, monkeypatch, name):
    picture, path = Image.fromarray(PIXELS).resize((200, 200)), tmp_path / name
    if name.startswith("deep"):
        write(path, np.asarray(picture).astype("uint16") * 257, "PNG" if name.endswith("png") else "GTiff")
    else:
        picture.save(path)
    for size in (0, 9, 30, path.stat().st_size // 2):
        (tmp_path / f"cut{name}").write_bytes(path.read_bytes()[:size])
        with pytest.raises(FslkitError, match=f"cut{name}"):
            read(tmp_path / f"cut{name}")
    monkeypatch.setattr(rasters, "MAX_PIXELS", 39_999)
    with pytest.raises(FslkitError, match=f"{name} has over 39,999 pixels"):
        read(path)


def test_a_format_that_we_do_not_read_is_named(tmp_path):
    (tmp_path / "a.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    shutil.copy(tmp_path / "a.HEIC", tmp_path / "renamed.jpg")
    shutil.copy(tmp_path / "a.HEIC", tmp_path / "bare")
    assert len(paths := list_pictures(tmp_path)) == 3
    for path in paths:
        with pytest.raises(FslkitError, match=f"{path.name}.*fslkit"):
            read(path)


@pytest.mark.parametrize(
    "options", [{"bands": (1, 2)}, {"bands": (0, 1, 2)}, {"limits": (5, 5)}, {"limits": (1,)}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(FslkitError, match="--bands|--range"):
        Reader(**options)
