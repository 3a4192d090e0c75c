"""Files as people have them. The property tests are seeded: Hypothesis is derandomised in conftest."""

import base64
import json
import shutil
import struct
import tomllib
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from PIL import Image, ImageCms, ImageOps

from fslkit import FslkitError, list_pictures
from fslkit.data.reading import rasters
from fslkit.data.reading.images import Reader

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PIXELS = np.random.RandomState(0).randint(0, 256, (6, 9, 3), dtype="uint8")
PIXELS[2, 2] = 0, 128, 255  # so that it spans the whole range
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


@pytest.mark.parametrize(
    "name",
    ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "a.avif", "a.jp2", "deep.png", "deep.tif", "jpeg.tif"],
)
def test_cut_and_huge_pictures_are_named(tmp_path, monkeypatch, name):
    picture, path = Image.fromarray(PIXELS).resize((200, 200)), tmp_path / name
    if name.startswith("deep"):
        write(path, np.asarray(picture).astype("uint16") * 257, "PNG" if name.endswith("png") else "GTiff")
    elif name == "jpeg.tif":
        write(path, np.asarray(picture), compress="jpeg", photometric="ycbcr")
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
    Image.fromarray(PIXELS).save(tmp_path / "a.TGA")
    Image.fromarray(PIXELS).save(tmp_path / "raw.nef", "TIFF")  # camera files start with a small preview
    shutil.copy(tmp_path / "a.TGA", tmp_path / "renamed.jpg")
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


def test_whole_and_float_limits_are_one_reader():
    readers = Reader([4, 3, 2], (0, 3000)), Reader((np.int64(4), 3, 2), [0.0, np.float32(3000)])
    assert readers[0] == readers[1]
    assert json.dumps(vars(readers[0])) == json.dumps(vars(readers[1]))


# TIFF


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "LAB"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_tiff_of_any_mode_and_orientation_is_upright(tmp_path, mode, compression):
    picture = Image.fromarray(PIXELS).convert(mode)
    for turn in range(1, 9):
        picture.getexif()[0x0112] = turn
        picture.save(tmp_path / "a.tif", compression=compression, tiffinfo={0x0112: turn})
        assert np.array_equal(read(tmp_path / "a.tif"), ImageOps.exif_transpose(picture).convert("RGB")), turn


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("kind", [(3, "H"), (4, "I")])
def test_orientation_is_found_in_every_kind_of_header(tmp_path, order, big, kind):
    start = struct.pack(order + "HHHQ", 43, 8, 0, 22) if big else struct.pack(order + "HI", 42, 14)
    start = (b"II" if order == "<" else b"MM") + start
    tags = {256: 2, 257: 3, 258: 8, 262: 1, 273: len(start), 274: 6, 279: 6}
    count, entry = (order + "Q", order + "HHQ8s") if big else (order + "H", order + "HHI4s")
    entries = [struct.pack(entry, tag, kind[0], 1, struct.pack(order + kind[1], tags[tag])) for tag in tags]
    data = [start, bytes([3, 6, 2, 5, 1, 4]), struct.pack(count, len(tags)), *entries, bytes(8)]
    (tmp_path / "a.tif").write_bytes(b"".join(data))
    assert np.asarray(read(tmp_path / "a.tif"))[..., 0].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("zero", ["black", "white"])
def test_grey_of_any_depth_with_either_colour_as_zero(tmp_path, bits, zero):
    white = 2**bits - 1
    values = np.array([[[0], [white // 3], [white]]], "uint16" if bits == 16 else "uint8")
    path = write(tmp_path / "a.tif", values, nbits=bits, photometric=f"minis{zero}")
    levels = values[0, :, 0].astype(int) * 255 // white
    assert np.array_equal(np.asarray(read(path))[0, :, 0], levels if zero == "black" else 255 - levels)


def test_a_16_bit_palette_gives_its_colours(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 9, 6, 1, dtype="uint16") as file:
        file.write(np.arange(54, dtype="uint16").reshape(1, 6, 9) * 1000)
        file.write_colormap(1, {1000 * n: tuple(c) for n, c in enumerate(PIXELS.reshape(-1, 3).tolist())})
    assert read.fitted([tmp_path / "a.tif"]) == read
    assert np.array_equal(read(tmp_path / "a.tif"), PIXELS)


def test_a_tiff_that_lost_its_palette_or_its_next_page_is_named(tmp_path):
    Image.fromarray(PIXELS).convert("P").save(path := tmp_path / "a.tif", compression="tiff_lzw")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FslkitError, match="a.tif: its palette is missing"):
        read(path)
    pages = write_pages(path, [PIXELS, PIXELS], "").read_bytes()
    for size in (0, 60):  # around the start of the second page
        path.write_bytes(pages[: len(pages) // 2 + size])
        with pytest.raises(FslkitError, match="a.tif: it is .*cut short"):
            read(path)


def test_webp_inside_a_tiff(tmp_path):
    assert np.array_equal(
        read(write(tmp_path / "a.tif", PIXELS, compress="webp", webp_lossless=True)), PIXELS
    )


@pytest.mark.parametrize(
    "layout", [{"blockysize": 16}, {"jpegtablesmode": 0}, {"tiled": True, "blockxsize": 32, "blockysize": 16}]
)
def test_jpeg_inside_a_tiff_has_the_pixels_that_pillow_gives(tmp_path, layout):
    pixels = np.asarray(Image.fromarray(PIXELS).resize((75, 50)))
    path = write(tmp_path / "a.tif", pixels, compress="jpeg", photometric="ycbcr", **layout)
    with Image.open(path) as stored:
        assert np.array_equal(read(path), stored)


def test_the_two_odd_kinds_of_alpha_in_a_tiff(tmp_path):
    pixels = np.full((6, 9, 4), (200, 100, 0, 255), "uint8")
    pixels[0, :, 3] = 51
    cloud_optimised = write(tmp_path / "a.tif", pixels, "COG", compress="jpeg", quality=100)
    pixels[0] = (40, 20, 0, 51)
    premultiplied = write(tmp_path / "b.tif", pixels, photometric="rgb", alpha="premultiplied")
    for path in (cloud_optimised, premultiplied):
        assert read(path).getpixel((0, 0)) == pytest.approx((244, 224, 204), abs=1)


def test_white_in_an_8_bit_photo_stays_white_though_it_is_tagged_as_no_data(tmp_path):
    pixels = PIXELS.copy()
    pixels[0] = 255
    assert np.array_equal(read(write(tmp_path / "a.tif", pixels, nodata=255)), pixels)


def write_pages(path, pages, description):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others, description=description)
    return path


@pytest.mark.parametrize(
    "description",
    ["ImageJ=1.54\nimages=3\nchannels=3\n", '<OME><Pixels SizeC="3" SizeZ="1" SizeT="1"/></OME>'],
)
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_channels_on_pages_are_bands(tmp_path, description, scale):
    path = write_pages(tmp_path / "a.tif", PIXELS.transpose(2, 0, 1) * scale, description)
    assert np.array_equal(read(path), PIXELS)
    assert np.array_equal(Reader((3, 2, 1))(path), PIXELS[..., ::-1])


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ("ImageJ=1.54\nimages=3\nslices=3\n", "3 slices in depth"),
        ("ImageJ=1.54\nimages=3\nframes=3\n", "3 frames in time"),
        ('<OME><Pixels SizeC="1" SizeZ="3" SizeT="1"/></OME>', "3 slices in depth"),
        ("", "3 pages"),
    ],
)
def test_a_stack_is_named(tmp_path, description, name):
    with pytest.raises(FslkitError, match=f"a.tif is a stack of {name}"):
        read(write_pages(tmp_path / "a.tif", PIXELS.transpose(2, 0, 1), description))


def test_a_preview_is_not_a_stack_and_a_chosen_page_is_read(tmp_path):
    path = write_pages(tmp_path / "a.tif", [PIXELS, PIXELS[::2, ::2]], "")
    assert np.array_equal(read(path), PIXELS)
    with Image.open(path) as pages:
        pages.seek(1)
        assert np.array_equal(read(pages), PIXELS[::2, ::2])


def test_many_bands_are_read_in_silence(tmp_path, capfd, caplog):
    path = write(tmp_path / "a.tif", np.zeros((6, 9, 13), "uint16"))
    with pytest.raises(FslkitError, match="13 bands"):
        read(path)
    assert capfd.readouterr() == ("", "") and not caplog.records


# Ranges, no data and blank pictures


@pytest.mark.parametrize(("fill", "masked"), [(0, False), (-9999, False), (-5000, True), (30000, True)])
def test_a_border_does_not_set_the_range(tmp_path, fill, masked):
    scene = np.tile(PIXELS, (5, 5, 1))
    values = scene.astype("int16") * 12 + 7500
    values[:, :9] = fill
    path = write(tmp_path / "a.tif", values)
    if masked:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as file:
            file.write_mask(values[..., 0] != fill)
    picture = np.asarray(read.fitted([path])(path))
    assert np.abs(picture[:, 9:] - scene[:, 9:].astype(int)).max() <= 2
    assert not picture[:, :9].any()


@pytest.mark.parametrize("bands", [np.s_[:1], np.s_[:]], ids=["one band", "all"])
@pytest.mark.parametrize(
    ("kind", "fill", "tagged"),
    [
        ("float32", -9999, True),
        ("uint16", 0, True),
        ("uint16", 4000, True),
        ("int16", -9999, False),
        ("int16", -32767, False),
        ("uint16", 65535, False),
        ("float32", -3.4028235e38, False),
        ("float32", 9.96921e36, False),
        ("float64", -1.7976931348623157e308, False),
    ],
)
def test_a_fill_sets_no_range_in_whichever_band_or_place(tmp_path, kind, fill, tagged, bands):
    values = (np.tile(PIXELS, (5, 5, 1)) * 12.0 + 300).astype(kind)
    values[10:13, 10:30, bands] = fill
    path = write(tmp_path / "a.tif", values, nodata=fill if tagged else None)
    reader = read.fitted([path])
    assert reader.limits == (300, 3360)
    assert np.array_equal(np.asarray(reader(path))[:6, :9], PIXELS)
    assert not tagged or reader(path).getpixel((15, 11))[0] == 0


@given(st.integers(0, 999), st.sampled_from(["normal", "exponential", "uniform"]))
def test_measurements_are_not_taken_for_fills(seed, kind):
    values = getattr(np.random.RandomState(seed), kind)(size=(3, 20, 20)) * 300 + 2000
    assert rasters.Raster("a", values.clip(1700, 2600).astype("uint16")).scene.all()  # some are saturated


def test_the_black_of_a_drawing_is_not_a_border(tmp_path):
    path = write(tmp_path / "a.tif", np.array([[[0], [0.4], [1]]] * 9, "float32"))
    assert np.asarray(read.fitted([path])(path))[0, :, 0].tolist() == [0, 102, 255]


@pytest.mark.parametrize(
    ("values", "limits", "ranges"),
    [
        (PIXELS / 850, (0, 3000), "from 0 to 0.3, .* 0 .black. to 3000"),
        (PIXELS / 850, (-500, 3000), "from 0 to 0.3, .* -500 .black. to 3000"),
        (PIXELS * 12.0, (0, 0.3), "from 0 to 3060, .* 0 .black. to 0.3"),
        (PIXELS + 4000.0, (0, 3000), "from 4000 to 4255, .* 0 .black. to 3000"),
        (PIXELS + 4000.0, (7000, 9000), "from 4000 to 4255, .* 7000 .black. to 9000"),
        (PIXELS[..., :1] // 128, (0, 3000), "from 0 to 1, .* 0 .black. to 3000"),
    ],
)
def test_a_range_that_leaves_a_picture_blank_is_an_error_that_names_both(tmp_path, values, limits, ranges):
    with pytest.raises(FslkitError, match=f"a.tif holds float32 values {ranges} .*blank"):
        Reader(limits=limits)(write(tmp_path / "a.tif", values.astype("float32")))


def test_flat_calm_and_sparse_pictures_are_not_blank(tmp_path):
    reader, stars = Reader(limits=(100, 2650)), np.full((40, 40, 1), 90, "uint16")
    stars[5, 5] = 2100
    calm_water = PIXELS.astype("uint16") // 64 + np.array([300, 500, 800], "uint16")
    assert reader(write(tmp_path / "a.tif", stars)).getpixel((5, 5)) == (200, 200, 200)
    assert reader(write(tmp_path / "b.tif", calm_water)).getpixel((5, 5)) == (20, 40, 70)
    assert reader(write(tmp_path / "c.tif", stars * 0 + 9000)).getpixel((5, 5)) == (255, 255, 255)
    assert read(Image.new("RGBA", (9, 9), "white")).getpixel((5, 5)) == (255, 255, 255)


def test_a_picture_with_no_data_at_all_is_an_error(tmp_path):
    with pytest.raises(FslkitError, match="a.tif is empty"):
        Reader(limits=(0, 1))(write(tmp_path / "a.tif", np.full((6, 9, 3), np.nan, "float32")))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "a.gif"])
def test_white_on_clear_is_an_error_and_grey_on_clear_is_seen(tmp_path, name):
    drawing = Image.new("RGBA", (20, 20))
    drawing.paste((255, 255, 255, 255), (5, 5, 7, 15))
    drawing.save(tmp_path / name, lossless=True)
    with pytest.raises(FslkitError, match=f"Nothing is left of .*{name}"):
        read(tmp_path / name)
    drawing.paste((204, 204, 204, 255), (5, 5, 7, 15))
    drawing.save(tmp_path / name, lossless=True)
    assert [read(tmp_path / name).getpixel((x, 5))[0] for x in (4, 5)] == [255, 204]


def test_the_transparent_colour_of_a_16_bit_png_goes_white(tmp_path):
    for bands in (1, 3):
        values = PIXELS[..., :bands].astype("uint16") * 257
        values[0] = 7
        path = write(tmp_path / f"{bands}.png", values, "PNG", nodata=7)
        expected = np.where(values == 7, 255, PIXELS[..., :bands]) * np.ones(3, int)
        assert np.array_equal(read(path), expected)
    with Image.open(tmp_path / "1.png") as loaded:
        assert np.array_equal(read(loaded.copy()), read(tmp_path / "1.png"))


# Phones, the web and archives

# Nothing that fslkit installs writes HEIC. This is 64 x 96, red above blue, saved with orientation 6.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAAEkAAgAAAAACDgABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAA"
    "AAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAA"
    "kAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBhZbq"
    "SSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAYAAAABBw"
    "aXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAHVt"
    "ZGF0AAAARSgBrwng4wucuq///jSf//39B5D9go04hm4h5R//ytRFf0/7R/4mbFPu+u3hZL/haBbEgJDC3NUKj9Ze3UImUdm2lRaX"
    "nAAAAAZFeGlmAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)


@pytest.mark.parametrize("name", ["a.HEIC", "renamed.jpg", "bare"])
def test_heic_is_read_and_turned_once(tmp_path, name):
    (path := tmp_path / name).write_bytes(HEIC)
    assert list_pictures(tmp_path) == [path]
    picture = read(path)
    assert picture.size == (96, 64)
    assert picture.getpixel((10, 30)) + picture.getpixel((80, 30)) == pytest.approx(
        (40, 40, 200, 200, 40, 40), abs=4
    )
    for size in (20, 300, len(HEIC) - 60):  # the last 36 bytes are EXIF, which a decoder can do without
        path.write_bytes(HEIC[:size])
        with pytest.raises(FslkitError, match=name):
            read(path)


def test_heic_with_no_decoder_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(HEIC)
    monkeypatch.setattr("fslkit.data.reading.images.find_spec", lambda name: None)
    with pytest.raises(FslkitError, match="a.heic is a HEIC picture.*pip install pillow-heif"):
        read(tmp_path / "a.heic")


@pytest.mark.parametrize(
    ("python", "decoder"), [("3.11", "pi-heif"), ("3.14", "pi-heif"), ("3.15", "pillow-heif")]
)
def test_the_readme_s_install_has_one_heic_decoder_and_none_that_is_gpl_is_required(python, decoder):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]

    def decoders(lines):
        needs = [Requirement(line) for line in lines if "heif" in line]
        return [need.name for need in needs if need.marker.evaluate({"python_version": python})]

    required, extras = project["dependencies"], project["optional-dependencies"]
    assert "fslkit[heic]" in extras["lab"] and decoders(required + extras["heic"]) == [decoder]
    assert "pillow-heif" not in decoders(required)


@pytest.mark.parametrize(("kind", "mode"), [("AVIF", "RGB"), ("JPEG2000", "RGB"), ("JPEG2000", "YCbCr")])
def test_avif_and_jpeg_2000_are_read(tmp_path, kind, mode):
    picture = Image.fromarray(PIXELS).resize((90, 60))
    picture.convert(mode).save(tmp_path / "bare", kind, quality=100, subsampling="4:4:4")
    assert list_pictures(tmp_path) == [tmp_path / "bare"]
    assert np.abs(np.asarray(read(tmp_path / "bare")) - np.asarray(picture, int)).max() <= 4


def test_jpeg_2000_keeps_its_bits_and_bands(tmp_path):
    values = np.dstack([PIXELS, PIXELS]).astype("uint16") * 12
    path = write(tmp_path / "a.jp2", values, "JP2OpenJPEG", reversible=True, quality=100)
    assert np.array_equal(Reader((6, 2, 1), (0, 3060))(path), PIXELS[..., ::-1])


def test_a_large_jpeg_is_reduced_unless_the_reader_is_exact(tmp_path):
    picture = Image.new("L", (2400, 2080))
    picture.paste(200, (0, 0, 1200, 2080))
    picture.getexif()[0x0112] = 6
    picture.save(tmp_path / "a.jpg", exif=picture.getexif())
    reduced = read(tmp_path / "a.jpg")
    assert reduced.size == (1040, 1200) and [reduced.getpixel((9, y))[0] for y in (590, 610)] == [200, 0]
    assert Reader(exact=True)(tmp_path / "a.jpg").size == (2080, 2400)
    with Image.open(tmp_path / "a.jpg") as own:
        assert read(own).size == (2080, 2400) and own.size == (2400, 2080)


@pytest.mark.parametrize(("height", "width"), [(12240, 16320), (16000, 16000), (60000, 60000)])
def test_a_200_megapixel_photo_is_read_and_a_larger_one_refused(tmp_path, height, width):
    Image.new("L", (8, 8), 128).save(tmp_path / "a.jpg")
    data = bytearray((tmp_path / "a.jpg").read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)  # the decoder pads with grey
    (tmp_path / "a.jpg").write_bytes(data)
    if height == 12240:
        assert read(tmp_path / "a.jpg").size == (2040, 1530)
    else:
        with pytest.raises(FslkitError, match="a.jpg has over 250,000,000 pixels"):
            read(tmp_path / "a.jpg")


# Colour profiles

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")  # red is blue


@pytest.mark.parametrize(
    "file", ["RGB.jpg", "RGB.png", "RGBA.png", "P.png", "RGB.tif", "RGBA.tif", "RGB.webp", "RGB.avif"]
)
def test_a_colour_profile_is_honoured_once_unless_the_reader_is_exact(tmp_path, file):
    picture, path = Image.new("RGB", (8, 8), (204, 102, 51)).convert(Path(file).stem), tmp_path / file
    picture.save(path, icc_profile=SWAPPED)
    with Image.open(path) as opened:
        for source in (path, opened, opened, read(path)):
            assert read(source).getpixel((3, 3)) == pytest.approx((51, 102, 204), abs=3)
    assert Reader(exact=True)(path).getpixel((3, 3)) == pytest.approx((204, 102, 51), abs=3)


@pytest.mark.parametrize(
    ("mode", "profile"), [("RGB", bytes(1_500_000)), ("L", SWAPPED)], ids=["junk", "misfit"]
)
def test_a_profile_that_cannot_be_used_is_passed_over(tmp_path, mode, profile):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(read(tmp_path / "a.png"), picture.convert("RGB"))
