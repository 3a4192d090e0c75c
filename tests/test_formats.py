"""What a release stored must keep its meaning. If this fails, raise the format and write a migration.

format1.json has, for each model, the settings that format 1 wrote and the logits that it gave with weights
drawn from their own names.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from fslkit import build, load_run

STORED = json.loads(Path(__file__).with_name("format1.json").read_text())


def drawn(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).rand(*shape, 1)[..., 0]).float()


def logits_of_a_stored_run(model, settings, folder):
    weights = {}
    for name, value in build(model, pretrained=False, **settings).state_dict().items():
        noise = drawn(name, value.shape) - 0.5
        if value.ndim > 1:
            weights[name] = noise * (24 / value[0].numel()) ** 0.5
        else:
            weights[name] = noise / 5 + (not name.endswith(("bias", "mean")))
    save_file(weights, folder / "weights.safetensors")
    config = {"model": model, "settings": settings, "recipe": {"warmup": 0}}
    info = {"format": 1, "config": config, "outcome": {"status": "finished", "best_episode": 1}}
    (folder / "run.json").write_text(json.dumps(info))
    net = load_run(folder).model
    pictures = drawn("pictures", (4, 3, 4, 4))
    pictures = torch.nn.functional.interpolate(pictures, net.backbone.size)
    with torch.no_grad():
        return net(pictures[:2], torch.arange(2), pictures[2:]).flatten().tolist()


@pytest.mark.parametrize("model", STORED)
def test_a_format_1_run_gives_the_logits_that_it_gave(model, tmp_path):
    logits = logits_of_a_stored_run(model, STORED[model]["settings"], tmp_path)
    assert logits == pytest.approx(STORED[model]["logits"], rel=1e-3, abs=1e-4)
