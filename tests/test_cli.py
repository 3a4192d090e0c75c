import json
import os
import re
import subprocess
import sys

import pytest

from fslkit.models.catalogue import MODELS

MINE = """
from my_distances import manhattan
from fslkit.models.base import FewShotModel, class_means
from fslkit.models.registry import MODELS, Entry

class Mine(FewShotModel):
    "Manhattan prototypes."
    def score(self, support, labels, query):
        return -manhattan(query, class_means(support, labels)) / 10

MODELS["mine"] = Entry(Mine, {"backbone": "conv4", "size": 32})
"""


def test_help_loads_no_heavy_library():
    code = "import sys, fslkit.cli; print({'torch', 'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_train_then_evaluate(fslkit, toy_folder, tmp_path):
    for name in ("protonet", "frn"):
        fslkit(
            "train",
            name,
            "--dataset",
            toy_folder,
            "--profile",
            "smoke",
            "--set",
            "size=32",
            "--out",
            tmp_path / name,
        )
    options = ["--dataset", toy_folder, "--query", 3, "--episodes", 20, "--json", tmp_path / "r.json"]
    assert "frn minus protonet" in fslkit("evaluate", tmp_path / "protonet", tmp_path / "frn", *options)
    records = json.loads((tmp_path / "r.json").read_text())
    assert [(r["model"], r["shot"]) for r in records] == [
        ("protonet", 1),
        ("frn", 1),
        ("protonet", 5),
        ("frn", 5),
    ]
    expected = {"dataset": "folder:toy", "split": "test", "way": 5, "query": 3, "episodes": 20, "seed": 0}
    for record in records:
        assert record | expected | {"transductive": False, "profile": "smoke"} == record
        assert 20 < record["accuracy"] <= 100 and 0 < record["ci95"] < 20


def test_one_command_trains_and_tests_a_cell_and_a_repeat_trains_nothing(fslkit, toy_folder, tmp_path):
    command = ["reproduce", "protonet", "--dataset", toy_folder, "--out", tmp_path / "run"]
    for change in ("size=32", "way=5", "query=2", "episodes=2", "test_episodes=700"):
        command += ["--set", change]
    fslkit(*command)
    written = (tmp_path / "run" / "weights.safetensors").stat().st_mtime_ns
    records = json.loads((tmp_path / "run" / "results.json").read_text())
    assert [(r["shot"], r["split"], r["profile"], r["episodes"]) for r in records] == [
        (shot, "test", "paper", 700) for shot in (1, 5)
    ]
    assert "5-way 5-shot, 700 episodes" in fslkit(*command)
    assert json.loads((tmp_path / "run" / "results.json").read_text()) == records
    assert (tmp_path / "run" / "weights.safetensors").stat().st_mtime_ns == written


def test_data_lists_and_imports(fslkit, data_folder, tmp_path, make_folder):
    assert "ucmerced         missing" in fslkit("data")
    assert "2 classes, 16 images" in fslkit(
        "data", "ucmerced", "--from", make_folder(tmp_path / "x", ["beach", "river"])
    )
    assert "ucmerced         present" in fslkit("data")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate swin", "Unknown model or run folder 'swin'"),
        ("evaluate grcd", "must be trained first"),
        ("evaluate frozen-swin --shot 20", "has 30 distinct images, but 20 shots and 15 queries need 35"),
        ("evaluate frozen-swin --way 11", "needs 11 classes"),
        ("evaluate frozen-swin --set weights=gone.pt", "gone.pt does not exist"),
        ("train protonet --set episodes", "KEY=VALUE"),
        ("train protonet --set episodes=many", "episodes must be a whole number"),
        ("train protonet --set seed=1", "seed is not a setting"),
        ("train protonet --seed 99999999999999999999999", "seed must be a whole number from 0"),
        ("train protonet --set size=100000", "size must be a whole number from 16 to 2,048"),
        ("train protonet --set lr=nan", "lr must be a number"),
        ("train protonet --workers 5000", "workers must be"),
        ("train grcd --set backbone=conv4 --set dim=1000000000", "dim must be"),
        ("evaluate frozen-swin grcd-untrained --set refine=1", "refine means different things"),
        ("evaluate frozen-swin --set sharpness=5", "sharpness would have no effect"),
        ("data nowhere", "Unknown dataset"),
        ("data ucmerced --from gone.zip", "gone.zip does not exist"),
    ],
)
def test_a_mistake_gets_one_message(fslkit, arguments, message):
    assert message in fslkit(*arguments.split(), fails=True)


@pytest.mark.parametrize(
    "arguments",
    [
        "train protnet",
        "evaluate runs/typo",
        "train grcd --dataset no/folder",
        "compare frn protnet",
        "ablate grdc",
    ]
    + [
        "reproduce grcd --dataset flours --out x",
        "background runs/typo",
        "evaluate frozen-swin --profile fast",
    ],
)
def test_a_typing_mistake_is_reported_before_torch_loads(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "fslkit", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1 and "Error: " in done.stderr and "Traceback" not in done.stderr
    assert not re.search(r"\| +(torch|pandas|sklearn)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    "content", [b"\xff\xd8\xff a photo", b"Dear reader", b'{"format": 2}', b"[]", b"[1]"]
)
@pytest.mark.parametrize(
    "command", ["evaluate frozen-swin", "compare protonet", "ablate rrnet", "background ."]
)
def test_json_replaces_nothing_but_its_own_records(fslkit, tmp_path, command, content):
    (tmp_path / "run.json").write_bytes(content)
    assert "run.json exists, and is not" in fslkit(
        *command.split(), "--json", tmp_path / "run.json", fails=True
    )
    assert (tmp_path / "run.json").read_bytes() == content


def test_a_method_from_the_user_s_own_file(fslkit, toy_folder, tmp_path):
    (tmp_path / "my_distances.py").write_text(
        "import torch\ndef manhattan(a, b): return torch.cdist(a, b, p=1)"
    )
    (tmp_path / "mine.py").write_text(MINE)
    mine, data = ["--import", tmp_path / "mine.py"], ["--dataset", toy_folder, "--profile", "smoke"]
    fslkit("train", "mine", *mine, *data, "--out", tmp_path / "run")
    assert "mine minus run" in fslkit("compare", tmp_path / "run", "mine", *mine, *data, "--seed", 0)
    assert "mine (trains)\n  Manhattan prototypes." in fslkit("models", *mine)
    del MODELS["mine"]
    assert "'mine', which is not registered" in fslkit("evaluate", tmp_path / "run", *data, fails=True)
    assert "5-way 1-shot" in fslkit("evaluate", tmp_path / "run", *mine, *data)
    (tmp_path / "mine.py").write_text("x = 1\ny = z")
    assert "mine.py failed at line 2: NameError" in fslkit("train", "mine", *mine, fails=True)


@pytest.mark.slow
def test_weights_that_cannot_be_fetched_get_a_message(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "FSLKIT_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "fslkit", "evaluate", "frozen-swin"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert all(words in done.stderr for words in ("swin_tiny", "could not be fetched", "weights=FILE"))
