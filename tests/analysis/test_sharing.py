"""Copies of one command share a folder."""

import subprocess
import sys

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from fslkit import compare
from fslkit.analysis import comparison
from fslkit.analysis.sharing import claimed, folder_name
from fslkit.training import trainer


def test_a_busy_cell_is_passed_over_or_comes_last(tmp_path):
    with FileLock(tmp_path / ".b.lock") as lock:
        assert list(claimed("abc", tmp_path, wait=False)) == ["a", "c"]
        waiting = claimed("abc", tmp_path, wait=True)
        assert [next(waiting), next(waiting)] == ["a", "c"]
        lock.release()
        assert list(waiting) == ["b"]


@given(st.lists(st.text("aA_ /.=é", min_size=1, max_size=3), unique=True))
def test_each_label_gets_its_own_plain_folder(labels):
    names = [folder_name(label, 0) for label in labels]
    assert len({name.casefold() for name in names}) == len(labels)
    assert all(name.isascii() and not set(name) & set(" /.") for name in names)


def test_the_seeds_of_several_calls_are_gathered_with_no_work(toy, tmp_path, monkeypatch):
    parts = [compare(["protonet", "frn"], toy, [seed], out=tmp_path, size=16) for seed in (0, 1)]
    with monkeypatch.context() as patch:
        patch.delattr(trainer, "fit")
        patch.delattr(comparison, "evaluate")
        whole = compare(["protonet", "frn"], toy, [0, 1], out=tmp_path, size=16)
    assert [one.record() for one in whole.results] == [one.record() for part in parts for one in part.results]
    other = compare(["protonet"], toy, [0], out=tmp_path, size=16, test_way=3, split="val")
    assert {(one.facts["way"], one.facts["split"]) for one in other.results} == {(3, "val")}


@pytest.mark.slow
def test_two_copies_train_each_cell_once_and_both_give_the_table(toy_folder, tmp_path):
    command = [sys.executable, "-m", "fslkit", "compare", "protonet", "frn", "--dataset", toy_folder]
    command += ["--profile", "smoke", "--set", "size=16", "--out", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    outputs = [copy.communicate(timeout=300) for copy in [subprocess.Popen(command, **pipes) for _ in "ab"]]
    assert sum(log.count("episode 2 of 2") for _, log in outputs) == 6
    (first,) = {printed[printed.index("   model") :] for printed, _ in outputs}
    assert "frn minus protonet" in first
