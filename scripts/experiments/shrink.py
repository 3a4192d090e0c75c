"""A small copy of a benchmark's training and validation pictures, to take to a machine with a GPU.

    python scripts/experiments/shrink.py dogs FOLDER

Each is resized to 92 x 92, as Conv-4 would resize it, and saved as a JPEG. Train with FSLKIT_DATA=FOLDER,
and test on the whole copy.
"""

import sys
from pathlib import Path

from PIL import Image

from fslkit import load_dataset

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    data = load_dataset(name, "paper")
    for images in (data.train, data.val):
        for index, (path, label) in enumerate(zip(images.paths, images.labels)):
            file = Path(folder, name, images.classes[label], f"{path.stem}.jpg")
            file.parent.mkdir(parents=True, exist_ok=True)
            small = images.read(index).resize((92, 92), Image.Resampling.BILINEAR)
            small.save(file, quality=90, subsampling="4:4:4", optimize=True)
