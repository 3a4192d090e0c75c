"""Time the lessons at quick, from an empty cache.

`python scripts/benchmarks/time_lessons.py DATA WAY [LESSON...]`.

DATA  real: with Omniglot, UC Merced, CUB and Dogs in the data folder. drawn: with an empty one.
WAY   together: all in one command, as `make figures` does. alone: each with a cache of its own.

It needs an otherwise idle Linux machine. The executed notebooks go to out/DATA, for store_outputs.py.
"""

import json
import sys
import tempfile

from measure import measure

from fslkit.course.notebook import find_notebook, lessons
from fslkit.data.benchmarks.install import is_present
from fslkit.devices import environment
from fslkit.storage import shipped, write_json

RECORD = shipped("figures") / "records" / "lesson-times.json"
REAL = ["omniglot", "ucmerced", "cub", "dogs"]

if __name__ == "__main__":
    data, way, *names = sys.argv[1:] if len(sys.argv) > 2 else ["", ""]
    if data not in ("real", "drawn") or way not in ("together", "alone"):
        sys.exit(__doc__)
    if data == "real" and not all(map(is_present, REAL)):
        sys.exit(__doc__)
    each = {path.stem: [path.stem] for path in [find_notebook(name) for name in names] or lessons()}
    for label, chosen in ({"together": []} if way == "together" else each).items():
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as empty:
            folders = {"FSLKIT_CACHE": cache} | ({"FSLKIT_DATA": empty} if data == "drawn" else {})
            figures = measure("-m", "fslkit", "run", *chosen, "--out", f"out/{data}", **folders)
        record = json.loads(RECORD.read_bytes()) if RECORD.exists() else {}
        record[data] = dict(sorted((record.get(data, {}) | {label: figures}).items()))
        write_json(RECORD, record | {"environment": environment()})
