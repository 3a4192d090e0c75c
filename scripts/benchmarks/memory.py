"""Peak memory of the large jobs, each a whole `fslkit` command.

`python scripts/benchmarks/memory.py [NAME...]`.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import measure
from PIL import Image

from fslkit.data.benchmarks.cards import load_card
from fslkit.devices import environment
from fslkit.storage import shipped, write_json


def settings(**values: object) -> list[str]:
    return [word for name, value in values.items() for word in ("--set", f"{name}={value}")]


def episode(folder: Path) -> dict[str, dict[str, float]]:
    """Two fine-tuning steps of GRCD-Net on 5-way 5-shot episodes with 15 queries: 100 images of 224 px."""
    steps = settings(shot=5, query=15, warmup=0, episodes=2, val_per_class=1, val_query=1)
    train = ["train", "grcd", "--dataset", "airfields", "--profile", "paper", *steps]
    return {
        f"chunk={chunk}": measure(
            "-m", "fslkit", *train, *settings(chunk=chunk), "--out", folder / str(chunk)
        )
        for chunk in (25, 10)
    }


def tiered(folder: Path) -> dict[str, dict[str, float]]:
    """As many files as tiered-ImageNet, in its classes. They are tiny, so reading real ones takes longer."""
    card = load_card("tiered-imagenet")
    classes = [folder / card.name / name for split in card.splits.values() for name in split]
    for one in classes:
        one.mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(folder / "blank.png")
    blank = (folder / "blank.png").read_bytes()
    for index in range(card.images):  # bytes after a PNG's end make it distinct, and are not read
        (classes[index % len(classes)] / f"{index}.png").write_bytes(blank + str(index).encode())
    places = {"FSLKIT_DATA": str(folder), "FSLKIT_CACHE": str(folder / "cache")}
    train = ["train", "protonet", "--dataset", card.name, "--profile", "paper", "--out", folder / "run"]
    train += settings(size=32, way=5, shot=1, query=1, episodes=200, val_per_class=1)
    return {
        "index": measure("-m", "fslkit", "data", card.name, **places),
        "index again": measure("-m", "fslkit", "data", card.name, **places),
        "train for 200 episodes": measure("-m", "fslkit", *train, **places),
    }


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (episode, tiered)}
    file = shipped("figures") / "records" / "memory.json"
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            figures = jobs[name](Path(scratch))
        record = json.loads(file.read_text()) if file.exists() else {}
        write_json(file, record | {name: {"figures": figures, "environment": environment()}})
        print(name, json.dumps(figures, indent=1))
