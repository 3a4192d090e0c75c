"""The one rule for every output."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from fslkit import FslkitError, load_run
from fslkit.cli import app
from fslkit.storage.outputs import LIST, check_apart, write_texts, writing, written


def write(file, text, force=False):
    write_texts({file: text}, file.parent, force)


@given(steps=st.lists(st.sampled_from(["write", "force", "edit", "remove", "lose the list"]), max_size=8))
def test_a_file_is_replaced_only_if_it_is_as_the_kit_left_it(tmp_path_factory, steps):
    file, free = tmp_path_factory.mktemp("rule") / "a.csv", True
    for number, step in enumerate(steps):
        if step == "edit":
            file.write_text(f"mine {number}")
            free = False
        elif step == "remove":
            file.unlink(missing_ok=True)
            free = True
        elif step == "lose the list":
            (file.parent / LIST).write_text("<<<<<<< HEAD")
            free = not file.exists()
        elif free or step == "force":
            write(file, str(number), step == "force")
            free = True
            assert file.read_text() == str(number)
        else:
            before = file.read_text()
            with pytest.raises(FslkitError, match="a.csv exists"):
                write(file, str(number))
            assert file.read_text() == before


def test_it_outlasts_a_move_a_new_cache_and_git_s_line_ends(tmp_path, monkeypatch):
    write(tmp_path / "here" / "a.csv", "one\ntwo\n")
    file = shutil.move(tmp_path / "here", tmp_path / "there") / "a.csv"
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path / "new"))
    file.write_bytes(b"one\r\ntwo\r\n")
    write(file, "three")
    assert file.read_text() == "three"


def test_an_edit_during_the_work_is_kept(tmp_path):
    with pytest.raises(FslkitError, match="a.csv exists"), writing(tmp_path / "a.csv") as temporary:
        temporary.write_text("the kit's")
        (tmp_path / "a.csv").write_text("mine")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_jobs_that_share_a_folder_keep_each_other_s_entries(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write(tmp_path / f"{number}.csv", "x"), range(12)))
    assert len(written(tmp_path)) == 12


def test_an_input_is_known_under_any_name_and_a_folder_is_never_replaced(tmp_path):
    (tmp_path / "in.csv").write_text("mine")
    os.link(tmp_path / "in.csv", tmp_path / "link.csv")
    write(tmp_path / "out.csv", "the kit's")
    for read in (tmp_path / "in.csv", tmp_path):
        check_apart([tmp_path / "out.csv", tmp_path / "new.csv"], [read])
        with pytest.raises(FslkitError, match="link.csv is an input"):
            check_apart([tmp_path / "link.csv"], [read])
    with pytest.raises(FslkitError, match="is not a file"):
        write(tmp_path, "x", force=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_an_output_has_the_usual_mode(tmp_path):
    write(tmp_path / "a.csv", "x")
    (tmp_path / "plain").touch()
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


def test_each_command_that_has_outputs_takes_force():
    commands = typer.main.get_command(app).commands
    without = {
        name for name, one in commands.items() if "force" not in [option.name for option in one.params]
    }
    assert without == {"lab", "models", "data"}  # a dataset is an input


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare protonet --way 3 --way 5", "--way is given 2 times"),
        ("evaluate frozen-swin --dataset cub --dataset=dogs", "--dataset is given 2 times"),
        ("classify a b --check one.csv --check two.csv", "--check is given 2 times"),
        ("train protonet --set lr=1 --set lr=2", "lr is set to 1 and to 2"),
        ("run 01 -p seed 1 -p seed 2", "seed is set to 1 and to 2"),
    ],
)
def test_no_value_is_dropped_in_silence(fslkit, arguments, message):
    assert message in fslkit(*arguments.split(), fails=True)


@pytest.mark.slow
def test_force_replaces_another_run_and_keeps_the_same_one(fslkit, toy_folder, tmp_path):
    data = ["--dataset", toy_folder, "--profile", "smoke"]
    command = ["train", "protonet", *data, "--set", "size=32", "--out", tmp_path]
    fslkit(*command)
    (tmp_path / "notes.txt").write_text("mine")
    assert "differs in seed" in fslkit(*command, "--seed", 1, fails=True)
    fslkit(*command, "--seed", 1, "--force")
    assert load_run(tmp_path).config["seed"] == 1 and (tmp_path / "notes.txt").exists()
    trained = (tmp_path / "run.json").stat().st_mtime_ns
    fslkit(*command, "--seed", 1, "--force")
    assert (tmp_path / "run.json").stat().st_mtime_ns == trained
    records = ["--json", tmp_path / "run.json", "--force"]
    assert "run.json is an input" in fslkit("evaluate", tmp_path, *data, *records, fails=True)
