"""Every form of the examples comes to the same pixels, or to a message."""

import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.warp import transform

from fslkit import FslkitError
from fslkit.apply.maps.examples import MOST, read_examples
from fslkit.apply.maps.overlaps import find_overlaps, lost_areas
from fslkit.apply.maps.samples import take_samples
from fslkit.apply.maps.scene import open_scene
from fslkit.data.reading.images import Reader

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


def take(scene, examples, label="", layer="", crs="", encoding=""):
    with open_scene(scene, Reader()) as opened:
        return take_samples(opened, read_examples(examples, label, layer, encoding), crs)


def clicks(samples):
    return [(x, y, samples.classes[n]) for x, y, n in zip(samples.columns, samples.rows, samples.labels)]


def save(path, shapes, crs, layer=None, **columns):
    values = [np.array(column, object if isinstance(column[0], str) else None) for column in columns.values()]
    path.parent.mkdir(exist_ok=True)
    kind = shapes[0].geom_type if path.suffix == ".shp" else "Unknown"
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), values, list(columns), crs=crs, layer=layer, geometry_type=kind
    )
    return path


def points(site, crs="EPSG:32640"):
    xs, ys, names = zip(*site.points)
    return shapely.points(*transform(site.crs, crs, xs, ys)), list(names)


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp"])
@pytest.mark.parametrize("crs", ["EPSG:32640", "EPSG:4326", "EPSG:3857"])
def test_a_layer_in_any_coordinate_system(site, suffix, crs):
    shapes, names = points(site, crs)
    file = save(site.folder / "layer" / f"café.{suffix}", shapes, crs, id=list(range(12)), Terrain=names)
    assert clicks(take(site.write(), file)) == site.clicks
    moved = file.parent.rename(site.folder / "!maps; #1") / file.name
    assert clicks(take(site.write(), moved)) == site.clicks


def test_a_table_in_the_scene_s_coordinates_in_degrees_or_in_pixels(site):
    scene, (shapes, names) = site.write(), points(site, "EPSG:4326")
    degrees = [(point.y, point.x, name) for point, name in zip(shapes, names)]
    assert clicks(take(scene, site.table())) == site.clicks
    assert clicks(take(scene, site.table(degrees, "Latitude,Longitude,Label"))) == site.clicks
    assert clicks(take(scene, site.table(site.clicks, "col,row,class"))) == site.clicks
    assert clicks(take(scene, site.table(degrees, "Y,X,class"), crs="4326")) == site.clicks
    with pytest.raises(
        FslkitError, match=r"Every example is outside.*line 2.*x from 330000 to 331490.*--crs"
    ):
        take(scene, site.table(degrees, "Y,X,class"))
    with pytest.raises(FslkitError, match="'WGS 48' is not a coordinate system"):
        take(scene, site.table(), crs="WGS 48")


def test_a_plain_picture_takes_pixels_as_a_viewer_or_as_qgis_counts_them(site):
    scene = site.folder / "plain.png"
    Image.fromarray(site.pixels.transpose(1, 2, 0)).save(scene)
    assert clicks(take(scene, site.clicks)) == site.clicks
    shapes = shapely.points([(x + 0.5, -y - 0.5) for x, y, _ in site.clicks])
    file = save(site.folder / "a.geojson", shapes, "EPSG:4326", label=points(site)[1])
    assert clicks(take(scene, file)) == site.clicks
    shapes, names = points(site, "EPSG:4326")  # 55, 25 is a pixel of the picture
    with pytest.raises(FslkitError, match="one spot"):
        take(scene, save(site.folder / "b.gpkg", shapes, "EPSG:4326", label=names))


def test_useless_examples_are_named_and_left_out(site):
    site.pixels[:, :5, :5] = 0
    scene, more = site.write(nodata=0), [(1, 2, "sand"), (*site.xy(2, 2), "water"), (*site.xy(9, 9), "")]
    samples = take(scene, site.table(site.points + more))
    assert clicks(samples) == site.clicks
    assert [line.split("points.csv, ")[1] for line in samples.left_out] == [
        "line 16 (no class, at 330090, 2789910) has no label.",
        "line 14 (sand, at 1, 2) is outside the scene.",
        "line 15 (water, at 330020, 2789980) is on no data.",
    ]
    with pytest.raises(FslkitError, match=r"No example is left of ice(.|\n)*Example 13 .* is on no data"):
        take(scene, [*site.points, (*site.xy(2, 2), "ice")])


def test_a_place_that_the_scene_s_projection_does_not_reach_is_outside(site):
    shapes, names = points(site, "EPSG:4326")
    file = save(
        site.folder / "a.gpkg", [*shapes, shapely.Point(55, 125)], "EPSG:4326", label=[*names, "sand"]
    )
    samples = take(site.write(), file)
    assert (
        clicks(samples) == site.clicks and "feature 13 (sand, at 55, 125) is outside" in samples.left_out[0]
    )


def test_an_unclear_label_column_or_layer_is_asked_for(site):
    scene, (shapes, names) = site.write(), points(site)
    file = save(site.folder / "a.gpkg", shapes, site.crs, kind=names, who=["a", "b"] * 6)
    with pytest.raises(FslkitError, match="--label.*\n  kind: water, scrub, sand\n  who: a, b"):
        take(scene, file)
    assert clicks(take(scene, file, label="KIND")) == site.clicks
    with pytest.raises(FslkitError, match="Did you mean kind"):
        take(scene, file, label="kinds")
    save(file, shapes, site.crs, layer="second", name=[f"point {n}" for n in range(12)])
    with pytest.raises(FslkitError, match="--layer: a, second"):
        take(scene, file)
    with pytest.raises(FslkitError, match="--label"):  # its only column has no value twice
        take(scene, file, layer="second")
    table = site.table([(*point, "ab"[n % 2]) for n, point in enumerate(site.points)], "x,y,class,label")
    with pytest.raises(FslkitError, match="--label"):
        take(scene, table)
    assert clicks(take(scene, table, label="class")) == site.clicks


def test_numbers_sort_by_value_and_a_gap_does_not_make_them_fractions(site):
    file = save(site.folder / "a.gpkg", points(site)[0], site.crs, label=[10, 2, 1] * 3 + [10, 2, np.nan])
    assert take(site.write(), file).classes == ["1", "2", "10"]


def test_polygons_and_lines_give_their_own_pixels(site):
    def box(left, top, right, bottom):
        return shapely.box(*site.xy(left, bottom), *site.xy(right, top))

    ring, speck = box(-20, 10, 30, 40) - box(5, 15, 25, 35), box(60.1, 60.1, 60.2, 60.2)
    parts = shapely.MultiPolygon([box(100, 0, 103, 3), box(110, 0, 113, 3)])
    line = shapely.LineString([site.xy(50, 80.5), site.xy(90, 80.5)])
    shapes, names = [ring, box(25, 35, 32, 45), speck, parts, line], list("aabcd")
    samples = take(site.write(), save(site.folder / "a.gpkg", shapes, site.crs, label=names))
    found = {name: {(x, y) for x, y, label in clicks(samples) if label == name} for name in "abcd"}
    assert all(shapely.contains_xy(ring | shapes[1], *site.xy(x + 0.5, y + 0.5)) for x, y in found["a"])
    assert found["b"] == {(60, 60)} and found["d"] == {(x, 80) for x in range(50, 90)}
    assert found["c"] == {(x, y) for x in (100, 101, 102, 110, 111, 112) for y in range(3)}
    assert np.bincount(samples.groups).tolist() == [100 + 70, 1, 9, 9, 40]  # the two that overlap are one


def test_pixels_that_two_classes_claim_teach_the_inner_one_or_neither(site):
    def box(left, top, right, bottom):
        return shapely.box(*site.xy(left, bottom), *site.xy(right, top))

    shapes = [box(2, 2, 6, 6), box(0, 0, 10, 10), shapely.Point(site.xy(8.2, 8.2))]  # a pond and a hut
    shapes += [box(50, 0, 58, 8), box(56, 0, 64, 8), box(64, 0, 72, 8)]  # a slip, and a neighbour
    shapes += [box(90, 0, 95, 5)] * 2
    samples = take(site.write(), save(site.folder / "a.gpkg", shapes, site.crs, label=list("abcdefab")))
    assert np.bincount(samples.labels).tolist() == [16, 100 - 16 - 1, 1, 48, 48, 64]
    assert len({click[:2] for click in clicks(samples)}) == len(samples.labels)
    assert sorted(line.split("teaches ")[1] for line in samples.overlaps) == ["neither."] * 2 + [
        "only a.",
        "only c.",
    ]
    assert ["shares all its pixels" in line for line in samples.left_out] == [True, True]


@given(
    st.lists(
        st.tuples(*[st.integers(0, 9)] * 2, *[st.integers(1, 9)] * 2, st.integers(0, 2)),
        min_size=1,
        max_size=6,
    )
)
def test_no_place_is_left_to_two_classes(rows):
    x, y, width, height, labels = np.transpose(rows)
    boxes = shapely.box(x, y, x + width, y + height)
    lost = lost_areas(boxes, find_overlaps(boxes, labels))
    kept = np.array([box - lost.get(n, shapely.Polygon()) for n, box in enumerate(boxes)])
    assert not shapely.area(shapely.intersection(kept[:, None], kept))[labels[:, None] != labels].any()


def save_encoded(site, names, codec, page, **others):
    """A Shapefile whose text is in `codec`, and whose .cpg file, if any, says `page`."""
    columns = {"class": names * 6} | others
    stored = {
        key: [text.encode(codec).decode("latin-1") for text in column] for key, column in columns.items()
    }
    path, values = site.folder / "a.shp", [np.array(column, object) for column in stored.values()]
    options = {"crs": site.crs, "geometry_type": "Point", "encoding": "ISO-8859-1"}
    pyogrio.raw.write(path, shapely.to_wkb(points(site)[0]), values, list(stored), **options)
    path.with_suffix(".cpg").unlink()
    if page:
        path.with_suffix(".cpg").write_text(page)
    return path


def zipped(folder, inside):
    with zipfile.ZipFile(folder / "layer.zip", "w") as archive:
        for part in folder.glob("a.*"):
            archive.write(part, inside + part.name)
            archive.writestr(f"__MACOSX/{inside}._{part.name}", b"\0\5\26\7")
        archive.writestr("metadata.json", "{}")
    return folder / "layer.zip"


@pytest.mark.parametrize(
    ("name", "codec", "page"),
    [
        ("forêt", "utf-8", ""),
        ("forêt", "utf-8", "UTF-8"),
        ("forêt", "cp1252", "ANSI 1252"),
        ("лес", "cp1251", "ANSI 1251"),
        ("лес", "cp1251", "1251"),
        ("林地", "gbk", "GBK"),
    ],
)
def test_a_shapefile_s_text_is_in_its_stated_encoding_or_in_utf_8(site, name, codec, page):
    path, scene = save_encoded(site, ["a", name], codec, page), site.write()
    assert take(scene, path).classes == ["a", name]
    for inside in ("", "my layers/2024/"):
        assert take(scene, zipped(site.folder, inside)).classes == ["a", name]


@pytest.mark.parametrize("page", ["", "UTF-8"])
@pytest.mark.parametrize(("name", "codec"), [("林地", "gbk"), ("forêt", "cp1252")])
def test_another_encoding_is_asked_for(site, name, codec, page):
    path, scene = save_encoded(site, ["a", name], codec, page), site.write()
    with pytest.raises(FslkitError, match=rf"(?s)--encoding.*{codec} [^:]*: {name}"):
        take(scene, path)
    assert take(scene, path, encoding=codec).classes == ["a", name]
    with pytest.raises(FslkitError, match="'french' is not an encoding"):
        take(scene, path, encoding="french")
    assert take(scene, save_encoded(site, ["a", "b"], codec, "", note=[name] * 12)).classes == ["a", "b"]


@pytest.mark.parametrize("folders", [False, True])
@pytest.mark.parametrize("suffix", ["kml", "kmz"])
def test_placemarks_are_labelled_by_their_names(site, suffix, folders):
    marks = [
        f"<Placemark><name>{name}</name><visibility>1</visibility>"
        f"<Point><coordinates>{point.x},{point.y},0</coordinates></Point></Placemark>"
        for point, name in zip(*points(site, "EPSG:4326"))
    ]
    if folders:
        marks = [f"<Folder><name>day {n}</name>{''.join(marks[n : n + 4])}</Folder>" for n in (0, 4, 8)]
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{"".join(marks)}</Document></kml>'
    (site.folder / "a.kml").write_text(text)
    with zipfile.ZipFile(site.folder / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    assert clicks(take(site.write(), site.folder / f"a.{suffix}")) == site.clicks


def test_a_coordinate_system_that_cannot_be_converted_is_named(site):
    scene, (shapes, names) = site.write(crs='LOCAL_CS["Site grid",UNIT["metre",1]]'), points(site)
    file = save(site.folder / "a.gpkg", shapes, site.crs, label=names)
    with pytest.raises(FslkitError, match="EPSG:32640, cannot be converted .* 'Site grid'.* --crs scene"):
        take(scene, file)
    assert clicks(take(scene, file, crs="scene")) == site.clicks


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["a"] * 12, "only the class a"),
        (["Sand", "sand", "b"] * 4, "'Sand' and 'sand'"),
        ([""] * 12, "0 classes"),
    ],
)
def test_labels_that_make_no_map(site, labels, words):
    with pytest.raises(FslkitError, match=words):
        take(site.write(), [(x, y, label) for (x, y, _), label in zip(site.points, labels)])


def test_files_that_hold_no_examples(site):
    scene, (shapes, names) = site.write(), points(site)
    save(site.folder / "a.shp", shapes, site.crs, label=names)
    (site.folder / "a.shx").unlink()
    (site.folder / "empty.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    (site.folder / "broken.gpkg").write_text("no")
    cases = {"a.shp": "needs its .shx", "empty.geojson": "is empty", "broken.gpkg": "Cannot read"}
    for name, words in (cases | {"scene.tif": "come after the scene", "none.csv": "not a file"}).items():
        with pytest.raises(FslkitError, match=words):
            take(scene, site.folder / name)
    with pytest.raises(FslkitError, match="a list of"):
        take(scene, [(1, 2)])
    with pytest.raises(FslkitError, match="over 20,000"):
        take(scene, site.points[:1] * (MOST + 1))
