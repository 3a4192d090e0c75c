import runpy
import shlex
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from fslkit import FslkitError
from fslkit.analysis import ledger
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.models.registry import default_settings
from fslkit.recipes import Recipe
from fslkit.results import Result, read_results, write_results

ROOT = Path(__file__).parents[2]


@pytest.fixture
def result(facts):
    def make(accuracy=60, trained=100, trained_on="flowers", status="finished", **changes):
        training = {"dataset": trained_on, "profile": "paper", "best_episode": trained, "status": status}
        training |= {"recipe": asdict(Recipe(episodes=trained)), "changes": {"episodes": trained}}
        cell = {
            "model": "grcd",
            "settings": default_settings("grcd"),
            "profile": "paper",
            "dataset": "flowers",
        }
        cell |= {"images": 1000, "per_class": 40, "query": 15, "episodes": 2, "copy": ORIGINAL}
        return Result(np.array([accuracy, accuracy], float), facts(training, **cell | changes))

    return make


def ours(*results):
    return ledger.comparison("GRCD-Net", list(results)).set_index(["dataset", "shot"]).ours


def test_a_record_fills_its_own_cell_and_the_rest_say_not_run(result):
    column = ours(result())
    assert column["flowers", 1] == "60.00 ± 0.00"
    assert (column["flowers", 1].value, column["flowers", 1].ci95) == (60, 0)
    assert column.drop(("flowers", 1)).tolist() == ["not run"] * 19
    assert ours(result(partial=True))["flowers", 1].endswith("*")


@pytest.mark.parametrize(
    "changes",
    [
        {"profile": "smoke"},
        {"split": "val"},
        {"status": "diverged"},
        {"transduction": "soft-kmeans"},
        {"framing": "whole"},
        {"way": 3},
        {"changed_split": True},
        {"query": 5},
        {"trained_on": "cub"},
        {"settings": default_settings("grcd") | {"variant": "M2"}},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_another_experiment_never_enters_a_cell(result, changes):
    assert set(ours(result(**changes))) == {"not run"}


def test_the_longest_training_is_shown_and_not_the_best_accuracy(result):
    lucky, long = result(80, trained=100), result(60, trained=200)
    assert ours(lucky, long)["flowers", 1] == ours(long, lucky)["flowers", 1] == "60.00 ± 0.00"


def test_a_user_s_records_join_the_kit_s(result, tmp_path):
    write_results(tmp_path / "mine.json", [result(trained=10**6)])
    (tmp_path / "notes.json").write_text('{"not": "a result"}')
    assert ours(*ledger.records(tmp_path))["flowers", 1] == "60.00 ± 0.00"
    with pytest.raises(FslkitError, match="typo is not a folder with result records"):
        ledger.records(tmp_path / "typo")


@pytest.mark.slow
def test_a_record_s_command_makes_it_again(fslkit, toy_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(toy_folder.parent)  # a record names a folder without its path
    changes = ["--set", "size=32", "--set", "episodes=3", "--set", "lr=0.01", "--seed", 3]
    fslkit("train", "protonet", "--dataset", "toy", "--profile", "smoke", "--out", tmp_path / "a", *changes)
    test = ["--dataset", "toy", "--episodes", 7, "--seed", 2, "--per-class", 9, "--query", 2, "--way", 4]
    fslkit("evaluate", tmp_path / "a", *test, "--shot", 2, "--json", tmp_path / "a.json")
    (first,) = read_results(tmp_path / "a.json")

    train, evaluate = ledger.command(first).replace("RUN", str(tmp_path / "b")).split(" && ")
    fslkit(*shlex.split(train)[1:])
    fslkit(*shlex.split(evaluate)[1:], "--json", tmp_path / "b.json")
    (again,) = read_results(tmp_path / "b.json")
    assert again.accuracies.tolist() == first.accuracies.tolist()
    assert again.facts["training"]["history"] == first.facts["training"]["history"]


def test_the_published_tables_have_the_papers_headline_figures():
    table = ledger.published().set_index(["paper", "method", "backbone", "dataset", "shot"]).accuracy
    assert table["GRCD-Net", "GRCD-Net", "Swin-T", "nwpu", 1] == 81.39
    assert table["RR-Net", "RR-Net", "Conv-4", "cars", 5] == 93.46


@pytest.mark.slow
@pytest.mark.parametrize(("name", "writer"), [("reproduction.md", "page"), ("field.md", "field_page")])
def test_a_page_is_what_the_records_give(name, writer):
    page = runpy.run_path(str(ROOT / "scripts" / "release" / "reproduction.py"))[writer]()
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == page
