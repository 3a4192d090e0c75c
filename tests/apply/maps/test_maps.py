"""Scenes of every kind become the right map, in files that GDAL reads."""

import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from filelock import FileLock
from matplotlib.figure import Figure
from PIL import Image
from rasterio.control import GroundControlPoint

from fslkit import FslkitError, map_scene
from fslkit.apply.maps import scene as scene_module
from fslkit.data.reading.images import Reader
from fslkit.storage import shipped
from fslkit.viz.maps import class_colours

pytestmark = pytest.mark.usefixtures("backbone")


@pytest.fixture(autouse=True)
def _blank_preview(request, monkeypatch):
    """Drawing takes most of a small job's time, so only the tests of the command do it."""
    if "fslkit" not in request.fixturenames:
        monkeypatch.setattr("fslkit.viz.maps.map_preview", lambda *_: Figure((0.1, 0.1)))


def accuracy(result, truth):
    return np.mean(result.read()[0] == truth)


def test_the_command_writes_a_map_that_lies_on_the_scene(site, fslkit):
    site.pixels[:, 90:, 140:], site.truth[90:, 140:] = 0, 0
    turned = site.grid @ rasterio.Affine.rotation(20)
    table = site.table(site.clicks, "column,row,class")
    printed = fslkit("map", site.write(nodata=0, transform=turned), table, "--out", site.out)
    with rasterio.open(site.out) as file, rasterio.open(site.folder / "map-confidence.tif") as sure:
        values, percent = file.read(1), sure.read(1)
        for one in (file, sure):
            assert (one.crs, one.transform, one.shape, one.nodata) == (site.crs, turned, (101, 149), 0)
        assert file.colormap(1)[0][3] == 0 and file.colormap(1)[3] == (47, 127, 193, 255)
        rasterio.shutil.copy(file, site.folder / "as-gdal-reads.vrt", driver="VRT")
    names = [one.text for one in ElementTree.parse(site.folder / "as-gdal-reads.vrt").iter("Category")]
    assert names == ["no data", "sand", "scrub", "water"]
    assert np.mean(values == site.truth) > 0.97
    assert ((values == 0) == (site.truth == 0)).all() and ((percent == 0) == (site.truth == 0)).all()
    assert 33 <= percent[values > 0].min() < 60 and percent.max() == 100
    with (site.folder / "map-areas.csv").open(encoding="utf-8-sig") as stream:
        water = list(csv.DictReader(stream))[2]
    pixels = np.sum(values == 3)  # of 100 square metres each, among 14,950 that hold data
    assert [*water.values()] == ["3", "water", f"{pixels}", f"{pixels / 149.5:.2f}", f"{pixels / 100:.4f}"]
    assert re.search(r"Held-out accuracy: (9\d|100)%, over 12 ", printed) and f"{pixels / 100:.2f}" in printed
    with Image.open(site.folder / "map-preview.png") as preview:
        assert (np.asarray(preview)[..., :3] == (47, 127, 193)).all(2).mean() > 0.05
    assert [path.name for path in site.folder.glob(".*")] == [".fslkit-written"]


def test_a_band_that_the_backbone_does_not_see_informs_the_labels(site):
    site.pixels[:, :, 48:96] = site.pixels[:, :, 96:144]  # scrub now looks just like sand
    infrared = np.where(site.truth == 2, 200, 90) + np.random.RandomState(1).normal(0, 10, site.truth.shape)
    four = np.concatenate([site.pixels, infrared[None].astype("uint8")])  # GDAL tags the fourth as alpha
    assert accuracy(map_scene(site.write(), site.points, site.out), site.truth) < 0.8
    assert accuracy(map_scene(site.write(four), site.points, site.out), site.truth) > 0.99
    deep = np.concatenate([four[::-1] / 255, np.full((1, 101, 149), np.nan)]).astype("float32")
    with pytest.raises(FslkitError, match="--bands"):
        map_scene(site.write(deep), site.points, site.out)
    assert accuracy(map_scene(site.write(deep), site.points, site.out, bands=(4, 3, 2)), site.truth) > 0.99


def test_deep_values_are_scaled_as_in_classify(site, capsys):
    plain = map_scene(site.write(), site.points, site.out).read()
    deep = site.write(10 * site.pixels.astype("uint16"))
    np.testing.assert_allclose(map_scene(deep, site.points, site.out, limits=(0, 2550)).read(), plain, atol=1)
    assert accuracy(map_scene(deep, site.points, site.out), site.truth) > 0.97
    ours = capsys.readouterr().out
    Reader().fitted([deep])
    assert "pictures are scaled from" in ours and capsys.readouterr().out in ours
    with pytest.raises(FslkitError, match="leaves it blank"):
        map_scene(deep, site.points, site.out, limits=(0, 1))


@pytest.mark.parametrize("way", ["nan", "tag", "padding", "black", "alpha", "mask"])
def test_no_data_stays_no_data(site, way):
    hidden = np.add(*np.indices(site.truth.shape)) < 20
    mask = np.where(hidden, 0, 255).astype("uint8")
    fills = {"nan": np.float32("nan"), "tag": np.int16(-1), "padding": np.int16(-9999), "black": np.uint8(0)}
    pixels = np.where(hidden, fills[way], site.pixels) if way in fills else site.pixels
    pixels = np.concatenate([pixels, mask[None]]) if way == "alpha" else pixels
    scene = site.write(pixels, nodata=-1 if way == "tag" else None)
    if way == "mask":
        with rasterio.open(scene, "r+") as file:
            file.write_mask(mask)
    values = map_scene(scene, site.points, site.out).read()[0]
    assert ((values == 0) == hidden).all() and np.mean(values == site.truth) > 0.95


def test_a_black_shadow_at_the_edge_is_not_padding(site):
    site.pixels[:, :3, :3] = site.pixels[:, 50:55, 50:55] = 0
    assert map_scene(site.write(site.pixels.astype("uint16")), site.points, site.out).read()[0].all()


@pytest.mark.parametrize("form", ["png", "bmp", "palette", "turned", "world file"])
def test_a_plain_picture(site, form):
    picture, examples = Image.fromarray(site.pixels.transpose(1, 2, 0)), site.clicks
    scene = site.folder / {"bmp": "a.bmp", "turned": "a.jpg"}.get(form, "a.png")
    if form == "turned":
        exif = Image.Exif()
        exif[274] = 6
        picture.transpose(Image.Transpose.ROTATE_90).save(scene, quality=100, subsampling=0, exif=exif)
    else:
        (picture.quantize() if form == "palette" else picture).save(scene)
    if form == "world file":
        examples = site.points
        scene.with_suffix(".pgw").write_text("10\n0\n0\n-10\n330005\n2789995\n")
    result = map_scene(scene, examples, site.out)
    assert accuracy(result, site.truth) > 0.97 and result.areas[0].hectares is None
    if form == "world file":
        with rasterio.open(site.out) as file:
            assert file.transform == site.grid


@pytest.mark.parametrize(
    ("crs", "grid", "square_metres"),
    [
        ("EPSG:3857", (10, 0, 0, 0, -10, 8_399_738), 25.08),  # at 60° north, a quarter of the grid's 100
        ("EPSG:4326", (1e-4, 0, 0, 0, -1e-4, 60), 62.17),  # 5.580 m by 11.141 m
        ("EPSG:2263", (10, 0, 1e6, 0, -10, 2e5), 9.290),  # in feet
    ],
)
def test_areas_are_those_on_the_ground(site, crs, grid, square_metres):
    scene = site.write(crs=crs, transform=rasterio.Affine(*grid))
    water = map_scene(scene, site.clicks, site.out, crs="pixels").areas[2]
    assert 10_000 * water.hectares / water.pixels == pytest.approx(square_metres, rel=1e-3)


def test_a_scene_of_mars_is_mapped_without_hectares(site):
    scene = site.write(crs="+proj=eqc +R=3396190 +units=m")
    assert [area.hectares for area in map_scene(scene, site.points, site.out).areas] == [None] * 3


def test_blocks_leave_no_trace_and_each_window_is_encoded_once(site, backbone, monkeypatch):
    whole = map_scene(site.write(), site.points, site.out).read()
    assert backbone.seen == 2 * 3
    monkeypatch.setattr(scene_module, "BLOCK", 37)
    np.testing.assert_array_equal(map_scene(site.write(), site.points, site.out).read(), whole)
    assert backbone.seen == 2 * 2 * 3


def test_a_stopped_job_goes_on_where_it_stopped(site, backbone, capsys):
    scene, few = site.write(), [(5, 5, "water"), (52, 5, "scrub")]

    def run(out, examples=few, stop=None, **options):
        backbone.seen, backbone.fails_after = 0, stop
        return map_scene(scene, examples, site.folder / out, crs="pixels", **{"detail": 2} | options).read()

    def stop():
        with pytest.raises(KeyboardInterrupt):
            run("map.tif", stop=15)

    whole, windows = run("whole.tif"), backbone.seen
    stop()
    assert not site.out.exists() and windows == 24
    max(site.folder.glob(".map.tif*/*/0/30")).write_bytes(b"\x93NUM")  # as after a power cut
    np.testing.assert_array_equal(run("map.tif"), whole)
    printed = capsys.readouterr().out
    assert backbone.seen == 24 - 15 + 1 and "15 of 24 windows are done" in printed
    assert "There are: scrub 1, water 1." in printed and "Held-out accuracy" not in printed

    stop()  # other examples, or other pixels, must not meet what was kept
    np.testing.assert_array_equal(run("map.tif", site.clicks), run("whole.tif", site.clicks))
    stop()
    site.write(site.pixels[:, :, ::-1])
    np.testing.assert_array_equal(run("map.tif"), run("whole.tif"))


def test_only_an_earlier_map_s_files_are_replaced(site, backbone):
    scene = site.write()
    for name in ("map.tif", "map-confidence.tif", "map-preview.png", "map-areas.csv", "map.tif.aux.xml"):
        (site.folder / name).write_bytes(scene.read_bytes())
        with pytest.raises(FslkitError, match=f"{name} exists"):
            map_scene(scene, site.points, site.out)
        (site.folder / name).unlink()
    for out, words in [(scene, "is an input"), (site.folder / "map.png", "such as map.tif")]:
        with pytest.raises(FslkitError, match=words):
            map_scene(scene, site.points, out, force=True)
    with (
        FileLock(site.folder / ".map.tif.fslkit-progress" / "lock"),
        pytest.raises(FslkitError, match="Another job"),
    ):
        map_scene(scene, site.points, site.out)
    assert backbone.seen == 0
    (site.folder / "map.tif.ovr").write_text("the pyramids of an earlier map")
    map_scene(scene, site.points, site.out)
    assert not (site.folder / "map.tif.ovr").exists()


def test_a_painted_map_or_an_edited_table_is_kept_and_one_that_was_only_viewed_is_replaced(
    site, backbone, fslkit
):
    command = ["map", site.write(), site.table(), "--out", site.out]
    fslkit(*command)
    notes, areas = site.folder / "map.tif.aux.xml", site.folder / "map-areas.csv"
    with rasterio.open(site.out) as viewed:
        viewed.stats()
    assert "STATISTICS" in notes.read_text(encoding="utf-8")
    fslkit(*command)

    def paint():
        with rasterio.open(site.out, "r+") as file:
            file.write(np.full((9, 9), 2, "uint8"), 1, window=((0, 9), (0, 9)))

    def retype(file):
        return lambda: file.write_bytes(file.read_bytes().replace(b"water", b"lake"))

    for file, edit in {site.out: paint, areas: retype(areas), notes: retype(notes)}.items():
        edit()
        mine, backbone.seen = file.read_bytes(), 0
        assert f"{file.name} exists, and has been changed" in fslkit(*command, fails=True)
        assert file.read_bytes() == mine and backbone.seen == 0
        fslkit(*command, "--force")
        assert file.read_bytes() != mine
    command[2] = command[2].replace(areas)
    assert "map-areas.csv is an input" in fslkit(*command, "--force", fails=True)


def test_a_window_is_resized_as_its_backbone_wants(site, backbone, monkeypatch):
    seen, maps = [], backbone.maps
    monkeypatch.setattr(backbone, "maps", lambda pictures: seen.append(pictures) or maps(pictures))
    firsts = []
    for backbone.interpolation in ("bilinear", "bicubic"):
        seen.clear()
        map_scene(
            site.write(255 * (site.pixels > 140).astype("uint8")),
            site.points,
            site.out,
            detail=2,
            nodata="none",
        )
        firsts.append(np.stack(seen))
    assert not np.allclose(*firsts, atol=0.01) and firsts[1].min() == 0 and firsts[1].max() == 1


@pytest.mark.filterwarnings("error:Glyph")
def test_class_names_stay_text(site, fslkit):
    names = {"sand": "=1+1", "scrub": "a <b> & $\\c$", "water": "水"}
    table = site.table([(x, y, names[name]) for x, y, name in site.points])
    fslkit("map", site.write(), table, "--out", site.out)
    assert [one.text for one in ElementTree.parse(f"{site.out}.aux.xml").iter("Category")][1:] == [
        *names.values()
    ]
    assert "\n1,'=1+1," in (site.folder / "map-areas.csv").read_text(encoding="utf-8")
    assert len(set(class_colours(["water", "deep water", *map(str, range(253))]))) == 255


def test_scenes_and_settings_that_are_refused(site, fslkit):
    table, corners = site.table(), [GroundControlPoint(y, x, x, -y) for x, y in [(0, 0), (0, 9), (9, 0)]]
    for name in ("cut.tif", "cut.jpg", "cut.png"):
        Image.fromarray(site.pixels.transpose(1, 2, 0)).save(site.folder / name)
        (site.folder / name).write_bytes((site.folder / name).read_bytes()[:1500])
        assert "cut short" in fslkit("map", site.folder / name, table, "--out", site.out, fails=True)
    cases = [
        ([site.folder / "none.tif"], "is not a file"),
        ([table], "neither a GeoTIFF nor a picture"),
        ([site.write(0 * site.pixels, "empty.tif", nodata=0)], "is empty"),
        ([site.write(name="raw.tif", transform=None, gcps=corners)], "Warp it first"),
        ([site.write(), "--detail", "9"], "from 0.25 to 4"),
        ([site.write(), "--bands", "1,2,7"], "no band 7"),
        ([site.write(), "--nodata", "white"], "--nodata takes a number"),
        ([site.write(), "--set", "detail=2"], "Unknown setting"),
    ]
    for arguments, words in cases:
        assert words in fslkit("map", *arguments, table, "--out", site.out, fails=True)


def test_the_record_beats_the_forest_by_twelve_points():
    rows = json.loads((shipped("figures") / "records" / "maps.json").read_text())["test"]["rows"]
    assert len(rows) == 8 * 3 and not any(row["scene"].endswith("_001") for row in rows)
    for figure in ("accuracy", "mean IoU"):
        assert np.mean([row[figure] - row[f"forest's {figure}"] for row in rows]) >= 12
