"""BiFRN and FRN against what their authors' programs compute from the same weights and real CUB crops."""

import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from fslkit import build

FOLDER = Path(os.environ.get("FSLKIT_REFERENCE", Path(__file__).parents[3] / "shared" / "reference"))
pytestmark = pytest.mark.skipif(
    not (FOLDER / "cub-episodes.safetensors").exists(),
    reason="needs BiFRN's published weights and their outputs on CUB: set FSLKIT_REFERENCE",
)
RENAMED = {
    **{f"feature_extractor.layers.{3 * i}.layers.": f"backbone.blocks.{i}." for i in range(4)},
    "fsrm.transformer.blocks.0.pre_norm.": "fsrm.norm_in.",
    "fsrm.transformer.blocks.0.self_attn.qkv.": "fsrm.qkv.",
    "fsrm.transformer.blocks.0.self_attn.proj.": "fsrm.project.",
    "fsrm.transformer.blocks.0.norm1.": "fsrm.norm_mid.",
    "fsrm.transformer.blocks.0.linear1.": "fsrm.mlp.0.",
    "fsrm.transformer.blocks.0.linear2.": "fsrm.mlp.2.",
    "fsrm.transformer.norm.": "fsrm.norm_out.",
    "fmrm.to_qkv.0.": "fmrm.qkv.",
    "w1": "w_support",
    "w2": "w_query",
    "scale": "scale",
}


@pytest.fixture(scope="module")
def published():
    return load_file(FOLDER / "bifrn-conv4-cub.safetensors")


@pytest.fixture(scope="module")
def cub():
    return load_file(FOLDER / "cub-episodes.safetensors")


@pytest.fixture(scope="module")
def bifrn(published):
    model = build("bifrn")
    model.load_state_dict(
        {
            new + name.removeprefix(old): value.squeeze() if value.numel() == 1 else value
            for name, value in published.items()
            for old, new in RENAMED.items()
            if name.startswith(old)
        }
    )
    return model.requires_grad_(False)


@pytest.fixture(scope="module")
def maps(bifrn, cub):
    images = cub["images"].permute(0, 3, 1, 2) / 255
    return [torch.cat([bifrn.backbone(batch)[0] for batch in images.split(16)])]


def logits_of(model, maps, episodes, shot):
    features, labels = model.embed(maps), torch.arange(5).repeat_interleave(shot)
    return torch.stack(
        [
            model.score(features[rows[:, :shot].flatten()], labels, features[rows[:, shot:].flatten()])
            for rows in episodes
        ]
    )


def test_our_positions_are_the_stored_ones(bifrn, published):
    torch.testing.assert_close(bifrn.fsrm.positions, published["fsrm.transformer.positional_emb"][0])


@pytest.mark.parametrize(("shot", "accuracy"), [(1, 72.06), (5, 86.74)])
@pytest.mark.slow
def test_bifrn_gives_the_authors_logits(bifrn, maps, cub, shot, accuracy):
    logits = logits_of(bifrn, maps, cub[f"episodes_{shot}shot"].long(), shot)
    torch.testing.assert_close(logits, cub[f"bifrn_logits_{shot}shot"], atol=1e-3, rtol=0)
    correct = logits.argmax(-1) == torch.arange(5).repeat_interleave(15)
    assert round(100 * correct.double().mean().item(), 2) == accuracy


@pytest.mark.parametrize("shot", [1, 5])
def test_frn_gives_the_authors_scores(maps, cub, shot):
    scores = logits_of(
        build("frn").requires_grad_(False), maps, cub[f"episodes_{shot}shot"][:10].long(), shot
    )
    torch.testing.assert_close(scores, cub[f"frn_scores_{shot}shot"], atol=1e-3, rtol=0)
