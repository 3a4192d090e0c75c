"""The shipped weights open, answer as they did when they were tested, and have their records."""

import json
from pathlib import Path

import pytest

from fslkit import FslkitError, load_run
from fslkit.analysis import ledger
from fslkit.models.catalogue import shipped_runs
from fslkit.probes import answers_probe
from fslkit.storage import shipped

ANSWERS = json.loads((Path(__file__).parent / "stored" / "shipped-answers.json").read_text())


def test_all_are_pinned_and_small():
    assert list(shipped_runs()) == list(ANSWERS)
    assert sum(file.stat().st_size for file in shipped("weights").rglob("*")) < 40e6


@pytest.mark.parametrize("name", ANSWERS)
def test_it_answers_fixed_pictures_as_it_did(name):
    assert answers_probe(load_run(name).model)["answers"] == pytest.approx(ANSWERS[name], rel=1e-3)


def test_the_list_has_each_one_s_accuracy_and_command(fslkit):
    listed = fslkit("models")
    for name in ANSWERS:
        results = ledger.shipped_results(name)
        assert [f"shipped:{r.facts['model']}-{r.facts['dataset']}" for r in results] == [name] * 2
        assert all(words in listed for words in (name, repr(results[1]), ledger.command(results[0])))


def test_a_shipped_name_goes_where_a_folder_does(fslkit, toy_folder):
    data = ["--dataset", toy_folder, "--profile", "smoke"]
    assert "trained on dogs" in fslkit("evaluate", "shipped:bifrn-dogs", *data)
    assert "shipped:bifrn-dogs: trained on dogs" in fslkit("compare", "shipped:bifrn-dogs", *data)
    assert "class00" in fslkit(
        "classify", toy_folder, toy_folder / "class00", "--model", "shipped:bifrn-dogs"
    )
    with pytest.raises(FslkitError, match="Did you mean shipped:bifrn-dogs"):
        load_run("shipped:bifrn-dog")
