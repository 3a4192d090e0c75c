import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from pytorch_grad_cam import EigenCAM
from torch.testing import assert_close

from fslkit import build, load_dataset, sample_episodes, train
from fslkit.analysis.background import (
    background_records,
    centre_prior,
    object_share,
    read_background,
    share_table,
)
from fslkit.analysis.inspection import watch
from fslkit.analysis.saliency import SignedEigenCAM, Tapped, eigen_cam, grad_cam, grcd_maps
from fslkit.data.transforms import Pictures

LABELS = torch.arange(3)


def pictures(count, size=64):
    return F.interpolate(torch.rand(count, 3, 5, 5), size, mode="bilinear")


def test_eigen_cam_does_not_depend_on_the_sign_that_the_svd_returns(monkeypatch):
    model, images, svd = build("bifrn"), pictures(6, 84), np.linalg.svd
    before, plain = eigen_cam(model, images), EigenCAM.get_cam_image
    activations = np.random.RandomState(0).rand(1, 8, 5, 5)
    unsigned = plain(None, None, None, None, activations, None, False)
    monkeypatch.setattr(np.linalg, "svd", lambda *a, **k: [s * x for s, x in zip((-1, 1, -1), svd(*a, **k))])
    assert np.allclose(plain(None, None, None, None, activations, None, False), -unsigned)
    assert_close(eigen_cam(model, images), before)


@pytest.mark.parametrize("contrast", [1, -1])
def test_the_rare_side_is_bright_whether_it_is_the_stronger_or_the_weaker(contrast):
    image, layer = torch.ones(1, 3, 6, 6), torch.nn.Conv2d(3, 4, 1)
    image[..., 1, 4] += contrast
    cam = SignedEigenCAM(torch.nn.Sequential(layer, torch.nn.Flatten()), [layer])(image, None)
    assert np.argwhere(cam[0] > 0.5).tolist() == [[1, 4]]


@pytest.mark.slow
def test_swin_s_grid_is_read_channels_last():
    images, model = pictures(2, 224), build("frozen-swin")
    plain = timm.create_model("swin_tiny_patch4_window7_224.ms_in1k", pretrained=True).eval()
    cam = SignedEigenCAM(plain, [plain.norm], lambda tokens: tokens.permute(0, 3, 1, 2))
    expected = cam((images - model.backbone.mean) / model.backbone.std, None)
    assert_close(eigen_cam(model, images), torch.from_numpy(expected), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["grcd", "rrnet"])
def test_grad_cam_follows_its_equation_on_a_frozen_model_and_scores_each_query_alone(name):
    model, queries = build(name, backbone="conv4", size=64), pictures(2)
    support = model.encode(pictures(3)).detach()
    with watch(model.backbone) as (seen,):
        logit = model.score(support, LABELS, model.encode(queries[:1]))[0, 2]
    (gradient,) = torch.autograd.grad(logit, seen.output[-1])
    expected = (gradient.mean((2, 3), keepdim=True) * seen.output[-1]).sum(1, keepdim=True).relu().detach()
    expected = F.interpolate(expected - expected.min(), 64, mode="bilinear")[0, 0]
    cams = grad_cam(model.requires_grad_(False), queries, support, LABELS, torch.tensor([2, 0]))
    assert expected.max() > 0
    assert_close(cams[0], expected / expected.max(), atol=0.02, rtol=0)


@pytest.mark.parametrize("name", ["timm:test_vit", "timm:test_resnet"])
def test_a_backbone_that_gives_a_vector_is_tapped_further_in(name):
    model, image = build(name, pretrained=False, size=160), torch.full((1, 3, 160, 160), 0.5)
    image[..., 32:64, 96:128] = torch.rand(3, 32, 32)
    row, column = np.unravel_index(int(eigen_cam(model, image).argmax()), (160, 160))
    assert 16 <= row < 96 and 80 <= column < 160
    assert torch.equal(Tapped(model, None, None)(image), model.encode(image))


@torch.no_grad()
def test_each_grcd_row_is_the_tensor_that_it_claims():
    model, images = build("grcd", backbone="conv4", size=64, dim=16, blocks=1), pictures(2)
    model.train()(pictures(3), LABELS, images)
    support = model.eval().encode(pictures(3))
    maps = grcd_maps(model, images, support, LABELS)
    with watch(model.grc[0].g2d, model.grc[0].gate, model.pdm.encoder) as (g2d, gate, encoder):
        model.encode(images)
    assert_close(maps["guided attention"].flatten(1), g2d.output[1][:, 0])
    assert_close(maps["gates"].flatten(1), gate.output[..., 0])
    p = encoder.output / encoder.output.mean(1).square().mean(1).sqrt()[:, None, None]
    p, prototypes = p[:, :, None], support[:, 1]
    scores = (F.cosine_similarity(p, prototypes, dim=-1) - (p - prototypes).square().mean(-1)) / 2
    expected = [(one[:, one.mean(0).argmax()] - one.mean(1)).relu() for one in scores]
    assert_close(maps["fine-grained saliency"].flatten(1), torch.stack(expected), atol=1e-4, rtol=1e-4)
    model.grc[0].gate = None
    with watch(model.grc[0].g2d) as (ungated,):
        model.encode(images)
    assert_close(maps["before guidance"].flatten(1), ungated.output[1][:, 0])
    assert not torch.allclose(maps["before guidance"], maps["guided attention"])


def test_object_shares():
    mask = torch.zeros(1, 8, 8)
    mask[:, 2:6, 2:6] = 1
    maps = torch.cat([mask, 1 - mask, torch.ones_like(mask), torch.zeros_like(mask), 1 + 2 * mask])
    assert object_share(maps, mask).tolist() == pytest.approx([100, 0, 25, 25, 50])
    assert object_share(centre_prior(8)[None], mask) > 45


def test_masks_are_cropped_like_their_pictures_and_the_uniform_map_scores_their_area():
    data = load_dataset("airfields", "smoke")
    run = train("protonet", data, size=32)
    masks = Pictures(data.test, run.model.backbone).masks(range(len(data.test)))
    assert (
        masks.shape == (35, 32, 32)
        and masks.mean() > np.mean([np.mean(data.test.mask(i)) for i in range(35)]) / 255
    )
    table = share_table(background_records(run, data.test, episodes=20))
    assert list(table.index) == ["protonet: Eigen-CAM", "protonet: Grad-CAM"]
    assert table["uniform"].iloc[0] == pytest.approx(100 * masks.mean().item(), abs=1)


@pytest.mark.slow
def test_the_background_command(fslkit, tmp_path):
    data, file = load_dataset("airfields", "smoke"), tmp_path / "shares.json"
    run = train("bifrn", data, out=tmp_path / "run")
    for _ in range(2):  # it may replace its own record
        printed = fslkit("background", run.folder, "--profile", "smoke", "--episodes", 2, "--json", file)
    table = share_table(read_background(file))
    assert list(table.index) == ["bifrn: Eigen-CAM", "bifrn: Grad-CAM"] and "bifrn: Grad-CAM" in printed
    queries = sample_episodes(data.test, 5, 1, 1, episodes=2).query.flatten()
    area = 100 * Pictures(data.test, run.model.backbone).masks(queries).mean().item()
    assert table["uniform"].tolist() == pytest.approx([area] * 2, abs=0.01)
