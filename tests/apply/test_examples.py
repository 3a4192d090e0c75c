"""Examples as people have them: in a zip, or in a flat folder with a CSV."""

import shutil
import unicodedata
import zipfile

import pytest
from PIL import Image

from fslkit import FslkitError
from fslkit.apply.labelling.inputs import find_examples
from fslkit.apply.labelling.label_sheets import Columns, as_classes, read_labels
from fslkit.storage import archives

EXPECTED = {"a.png": "café", "b.png": "café", "Été.png": "=dog"}
CLEAN = "path,label\na.png,café\nb.png,café\nÉté.png,=dog\n"


def found(source):
    examples = find_examples(source)
    names = [unicodedata.normalize("NFC", path.name) for path in examples.sources]
    return dict(zip(names, examples.classes[examples.labels]))


def draw(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), shade).save(path)
    return path


@pytest.fixture
def flat(tmp_path):
    for shade, name in enumerate([*EXPECTED, "unlabelled.png"]):
        draw(tmp_path / "flat" / name, shade)
    (tmp_path / "flat" / "labels.csv").write_text(CLEAN, encoding="utf-8")
    return tmp_path / "flat"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy photos;\r\n;\r\nClass;File Name\r\ncafé;A.PNG\r\n\r\nCAFÉ ;b.png\r\n'=dog;ÉTÉ.png\r\n",
        unicodedata.normalize("NFD", CLEAN),
        "id,label\na,café\nb,café\nÉté,=dog\nunlabelled,\na,café\n",
        "image,label\nflat\\a.png,café\n./b.png,café\nflat/Été.png,=dog\n",
    ],
)
def test_a_csv_or_its_folder_or_their_zip(flat, text):
    (flat / "labels.csv").write_bytes(text.encode())
    zipped = shutil.make_archive(flat, "zip", flat.parent, "flat")
    assert found(flat) == found(flat / "labels.csv") == found(zipped) == EXPECTED


@pytest.mark.parametrize("form", ["{}/{}", "My examples/{}/{}", "{}\\{}", "../../{}/{}"])
def test_a_zip_of_class_folders(flat, tmp_path, form):
    with zipfile.ZipFile(tmp_path / "examples.ZIP", "w") as zipped:
        for name, label in EXPECTED.items():
            zipped.writestr(form.format(label, name), (flat / name).read_bytes())
            zipped.writestr(f"__MACOSX/{label}/._{name}", "junk")
    assert found(tmp_path / "examples.ZIP") == EXPECTED


def test_a_bad_zip_is_named(flat, tmp_path, monkeypatch):
    whole, path = shutil.make_archive(flat, "zip", flat), tmp_path / "bad.zip"
    with zipfile.ZipFile(path, "w") as zipped:
        zipped.writestr("cafX/a.png", "")
    old_windows = path.read_bytes().replace(b"cafX", b"caf\x82")
    for content, message in [(old_windows, "not in UTF-8"), (old_windows[:40], "Cannot unpack")]:
        path.write_bytes(content)
        with pytest.raises(FslkitError, match=message):
            find_examples(path)
    monkeypatch.setattr(archives, "MOST_MEMBERS", 4)
    with pytest.raises(FslkitError, match="too many"):
        find_examples(whole)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c.png,cat", "line 5: there is no picture c.png"),
        (",cat", "names no picture"),
        ("a.png,cat", "above"),
    ],
)
def test_a_bad_row_is_named(flat, row, message):
    (flat / "labels.csv").write_text(CLEAN + row, encoding="utf-8")
    with pytest.raises(FslkitError, match=message):
        find_examples(flat)


def test_class_folders_win_over_a_csv_and_two_csvs_are_refused(flat, tmp_path):
    (flat / "other.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(FslkitError, match="several CSV files"):
        find_examples(flat)
    for shade, name in enumerate(["x/1.png", "y/2.png"]):
        draw(tmp_path / "classes" / name, shade)
    shutil.copy(flat / "other.csv", tmp_path / "classes")
    assert found(tmp_path / "classes") == {"1.png": "x", "2.png": "y"}


def test_a_name_that_fits_two_photos_is_not_guessed(tmp_path):
    photos = [draw(tmp_path / day / "IMG_1.png", shade) for shade, day in enumerate(["may", "june"])]
    sheet = tmp_path / "downloads" / "corrections.csv"
    draw(sheet.with_name("IMG_1.png"), 9)

    def read(cell, among):
        sheet.write_text(f"path,label\n{cell},cat\n")
        return read_labels(sheet, among).sources

    assert read("June/img_1.png", photos) == photos[1:]
    for among in (photos, photos[:1]):
        with pytest.raises(FslkitError, match="could be"):
            read("IMG_1.png", among)
    with pytest.raises(FslkitError, match="there is no picture"):
        read("july/IMG_1.png", photos[:1])


def test_classes_that_differ_only_in_case_stay_apart():
    assert as_classes(["a", "A", "B ", "?"], ["A", "a", "b"], "?") == ["a", "A", "b", None]
    with pytest.raises(FslkitError, match="could be several classes"):
        as_classes(["AB"], ["Ab", "ab"], None)


@pytest.fixture
def survey(tmp_path):
    """Two cameras, whose pictures have the same names."""
    return [
        draw(tmp_path / "survey" / site / f"IMG_{number}.png", 10 * place + number)
        for place, site in enumerate(["North", "South"])
        for number in (1, 2)
    ]


SURVEY = "IMG_1.png,North,fox\nIMG_2.png,North,owl\nIMG_1.png,South,owl\nIMG_2.png,South,fox\n"


@pytest.mark.parametrize(
    ("heading", "message"), [("RelativePath", "no picture North/IMG_1"), ("Site", "Site points")]
)
def test_a_row_about_another_folder_does_not_land_here(survey, tmp_path, heading, message):
    sheet = tmp_path / "north.csv"
    sheet.write_text(f"File,{heading},Species\nIMG_1.png,North,fox\n")
    with pytest.raises(FslkitError, match=message):
        read_labels(sheet, survey[2:])
    assert read_labels(sheet, survey, Columns(f"{heading}/File")).sources == survey[:1]
    assert read_labels(sheet, survey[2:], Columns("File")).sources == survey[2:3]


@pytest.mark.parametrize("header", ["File,RelativePath,Species", "File,Site,Species", "File,Site,Animal"])
def test_a_csv_that_cuts_across_the_folders_is_a_question(survey, header):
    folder, (_, site, label) = survey[0].parents[1], header.split(",")
    (folder / "data.csv").write_text(f"{header}\n{SURVEY}")
    with pytest.raises(FslkitError, match=f"(?i)folders .North, South., or the column '{label}'.*fox, owl"):
        find_examples(folder)
    examples = find_examples(folder, None, Columns(f"{site}/File", label))
    assert examples.sources == survey and examples.labels.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nNorth/IMG_1.png,0\nSouth/IMG_1.png,1\n",
        "file,label\nIMG_1.png,north\nIMG_1.png,south\n",
        "path,taken\nNorth/IMG_1.png,2024-01-01\nNorth/IMG_2.png,2024-01-02\n",
        "path,label,confidence\nNorth/IMG_1.png,South,0.5\nNorth/IMG_2.png,North,0.5\n",
        "",
    ],
)
def test_a_csv_that_has_no_other_classes_leaves_the_folders(survey, text):
    (survey[0].parents[1] / "data.csv").write_text(text)
    assert find_examples(survey[0].parents[1]).classes.tolist() == ["North", "South"]


@pytest.mark.parametrize("word", ["NA", "#N/A", "nan", "NULL", "No label", "unlabeled"])
def test_no_label_is_no_class_in_a_csv(flat, word, capsys):
    (flat / "labels.csv").write_text(f"{CLEAN}unlabelled.png,{word}\n", encoding="utf-8")
    assert found(flat) == EXPECTED and f"{word} means no label" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["no_label", "Unsorted", "not labelled"])
def test_no_label_is_no_class_as_a_folder(survey, name):
    (survey[0].parents[1] / name).mkdir()
    assert find_examples(survey[0].parents[1]).sources == survey
    draw(survey[0].parents[1] / name / "a.png", 99)
    assert find_examples(survey[0].parents[1]).sources == survey


def test_unknown_headings_are_shown_and_can_be_named(flat):
    rows = [
        f"{n},{label},/data/upload/1/0a1b2c3{n}-{name}" for n, (name, label) in enumerate(EXPECTED.items())
    ]
    (flat / "labels.csv").write_text("\n".join(["id,choice,image", *rows]), encoding="utf-8")
    with pytest.raises(FslkitError, match="has the headings id, choice, image.*--label COLUMN"):
        find_examples(flat)
    examples = find_examples(flat, None, Columns(label="Choice"))
    assert dict(zip((path.name for path in examples.sources), examples.classes[examples.labels])) == EXPECTED


def test_a_column_for_each_class_is_named(flat):
    (flat / "labels.csv").write_text("filename, cat, dog\na.png, 1, 0\nb.png, 0, 1\n")
    with pytest.raises(FslkitError, match="a column for each class: cat, dog"):
        find_examples(flat)


@pytest.mark.parametrize("text", ["", "path,label,confidence\na.png,=dog,0.5\n"])
def test_our_own_table_in_a_flat_folder_is_passed_over(flat, text):
    (flat / "out.csv").write_text(text)
    assert found(flat) == EXPECTED
