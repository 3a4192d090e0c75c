"""A result says which copy of a benchmark it is from, and only the original goes unmarked beside a paper."""

import numpy as np
import pytest

from fslkit import build, evaluate, load_dataset, train
from fslkit.analysis import ledger
from fslkit.data.benchmarks.cards import load_card
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.models.registry import choose_settings
from fslkit.results import Result


@pytest.fixture
def source(tmp_path, make_folder):
    splits = load_card("ucmerced").splits
    return make_folder(tmp_path / "source", [name for split in splits.values() for name in split])


def test_the_words_reach_every_result_and_run(fslkit, data_folder, source):
    (data_folder / "ucmerced").mkdir(parents=True)
    (data_folder / "ucmerced" / ".DS_Store").write_text("Finder's")
    assert "Copy: not described" in fslkit("data", "ucmerced", "--from", source)
    assert (data_folder / "ucmerced" / ".DS_Store").read_text() == "Finder's"
    assert "Copy: resized to 48 × 40" in fslkit("data", "ucmerced", "--copy", "resized to 48 × 40")
    data = load_dataset("ucmerced", "smoke")
    assert "resized to 48 × 40" in repr(evaluate(build("protonet", size=16), data.test))

    run = train("protonet", data, size=16)
    fslkit("data", "ucmerced", "--copy", ORIGINAL)
    assert evaluate(run, load_dataset("ucmerced", "smoke").test).copy_notes == [
        "training pictures resized to 48 × 40"
    ]


def test_words_for_a_missing_copy_are_refused(fslkit, data_folder):
    assert "ucmerced is missing" in fslkit("data", "ucmerced", "--copy", "resized", fails=True)


@pytest.mark.parametrize(
    ("dataset", "changes", "cell"),
    [
        ("dogs", {"copy": ORIGINAL}, "60.00 ± 0.00"),
        ("dogs", {"copy": ORIGINAL, "partial": True}, "60.00 ± 0.00*"),
        ("dogs", {"copy": ""}, "60.00 ± 0.00*"),
        ("dogs", {"copy": "resized, but not cropped"}, "60.00 ± 0.00*"),
        ("dogs", {"copy": "Cropped to the boxes"}, "not run"),
        ("cars", {"copy": "cropped to the boxes"}, "60.00 ± 0.00*"),
    ],
)
def test_what_stands_beside_a_published_figure(facts, dataset, changes, cell):
    frozen = {"model": "frozen-swin", "settings": choose_settings("frozen-swin", {}), "profile": "paper"}
    result = Result(np.full(2, 60.0), facts(**frozen, dataset=dataset, query=15, **changes))
    table = ledger.comparison("GRCD-Net", [result]).set_index(["dataset", "shot"])
    assert table["frozen-swin"][dataset, 1] == cell


def test_the_kit_s_cropped_dogs_fill_no_cell():
    table = ledger.comparison("RR-Net", ledger.shipped_results("shipped:rrnet-dogs"))
    assert set(table.ours) == {ledger.NOT_RUN}
