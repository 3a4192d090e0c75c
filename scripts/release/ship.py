"""Copy a finished run into weights/, in half precision, and without a backbone that stayed as it came.

    python scripts/release/ship.py RUN

It also stores the copy's answers on fixed pictures, which tests/test_shipped.py holds it to.
"""

import json
import sys
from pathlib import Path

from fslkit import runs
from fslkit.probes import answers_probe
from fslkit.storage import shipped, write_json
from fslkit.storage.digests import weights_digest

ANSWERS = Path(__file__).parents[2] / "tests" / "stored" / "shipped-answers.json"


def small_copy(source: Path, folder: Path) -> None:
    run, info = runs.load_run(source), runs.read_info(source)
    info["head_only"] = weights_digest(run.model.backbone) == run.config["pretrained"]
    weights = {
        name: value.half() if value.ndim > 1 else value  # a BatchNorm's variance may not fit in a half
        for name, value in run.model.state_dict().items()
        if not (info["head_only"] and name.startswith("backbone."))
    }
    runs.save_run(folder, info, weights)


def ship(source: Path) -> None:
    config = runs.read_info(source)["config"]
    name = f"{config['model']}-{config['dataset']}"
    small_copy(source, shipped("weights") / name)
    answers = json.loads(ANSWERS.read_text(encoding="utf-8"))
    answers[f"shipped:{name}"] = answers_probe(runs.load_run(f"shipped:{name}").model)["answers"]
    write_json(ANSWERS, dict(sorted(answers.items())))


if __name__ == "__main__":
    ship(Path(sys.argv[1]))
