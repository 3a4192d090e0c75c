"""Each command and its twin in Python, on a small and a large input, in CPU time on one thread.

`python scripts/benchmarks/commands.py [NAME...]` writes commands.json. It needs NWPU, CUB and Flowers.
Every job is a new process with an empty cache, but for the pretrained weights. `classify` is then repeated.
"""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from maps import write_scene
from measure import measure

from fslkit import load_dataset
from fslkit.devices import environment
from fslkit.storage import cache_dir, shipped, write_json


class Job(NamedTuple):
    command: str
    python: str  # after `import fslkit`


def evaluate(folder: Path, large: bool) -> Job:
    dataset, episodes = ("cub", 10_000) if large else ("nwpu", 600)
    return Job(
        f"evaluate protonet-untrained --dataset {dataset} --shot 5 --episodes {episodes}",
        f"fslkit.evaluate(fslkit.build('protonet'), fslkit.load_dataset('{dataset}', 'paper').test, "
        f"shot=5, episodes={episodes})",
    )


def train(folder: Path, large: bool) -> Job:
    dataset, episodes = ("flowers", 120) if large else ("nwpu", 10)
    return Job(
        f"train bifrn --dataset {dataset} --set episodes={episodes}",
        f"fslkit.train('bifrn', fslkit.load_dataset('{dataset}'), episodes={episodes})",
    )


def compare(folder: Path, large: bool) -> Job:
    seeds = [0, 1, 2] if large else [0]
    return Job(
        "compare protonet matchingnet --dataset nwpu --set episodes=10 "
        + " ".join(f"--seed {n}" for n in seeds),
        f"fslkit.compare(['protonet', 'matchingnet'], fslkit.load_dataset('nwpu'), {seeds}, episodes=10)",
    )


def classify(folder: Path, large: bool) -> Job:
    """Five examples of each of five birds, and 20 or 400 photos."""
    birds = load_dataset("cub", "paper").test
    for path, label in zip(birds.first(5).paths[:25], birds.first(5).labels):
        (folder / "examples" / str(label)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / "examples" / str(label))
    (folder / "photos").mkdir()
    for path in birds.paths[-400 if large else -20 :]:
        shutil.copy(path, folder / "photos")
    return Job(
        f"classify {folder}/examples {folder}/photos --csv {folder}/labels.csv",
        f"fslkit.Classifier().fit('{folder}/examples').label('{folder}/photos').to_csv('{folder}/labels.csv')",
    )


def map_scene(folder: Path, large: bool) -> Job:
    scene, examples = write_scene(folder, 2240 if large else 900)
    return Job(
        f"map {scene} {examples} --out {folder}/map.tif --bands 1,2,3",
        f"fslkit.map_scene('{scene}', '{examples}', '{folder}/map.tif', bands=(1, 2, 3))",
    )


def timed(name: str, large: bool, way: str) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        job, cache = JOBS[name](Path(scratch), large), Path(scratch, "cache")
        cache.mkdir()
        (cache / "weights").symlink_to(cache_dir() / "weights")
        ways = {
            "command": ["-m", "fslkit", *shlex.split(job.command)],
            "python": ["-c", f"import fslkit; {job.python}"],
        }
        repeats = range(2 if name == "classify" else 1)
        return [measure(*ways[way], FSLKIT_CACHE=str(cache), OMP_NUM_THREADS="1") for _ in repeats]


JOBS = {job.__name__: job for job in (evaluate, train, compare, classify, map_scene)}

if __name__ == "__main__":
    file = shipped("figures") / "records" / "commands.json"
    for name in sys.argv[1:] or JOBS:
        figures = {
            f"{size}, {way}{', again' if again else ''}": {
                key: one[key] for key in ("CPU seconds", "peak MB")
            }
            for size in ("small", "large")
            for way in ("command", "python")
            for again, one in enumerate(timed(name, size == "large", way))
        }
        record = json.loads(file.read_text()) if file.exists() else {}
        write_json(file, record | {name: {"figures": figures, "environment": environment()}})
        print(name, json.dumps(figures), flush=True)
