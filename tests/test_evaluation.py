import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from fslkit import FslkitError, build, encode, evaluate, load_dataset, paired, sample_episodes, train
from fslkit.analysis.inspection import watch
from fslkit.data.transforms import Pictures
from fslkit.results import Result, read_results, write_results


@pytest.fixture
def model():
    return build("protonet", size=32)


@pytest.mark.parametrize("name", ["protonet", "bifrn", "grcd"])
def test_evaluation_equals_a_loop_that_encodes_each_episode(toy, tiny_timm, name):
    model = build(name, **(tiny_timm if name == "grcd" else {"size": 32}))
    pictures, expected = Pictures(toy.test, model.backbone), []
    for episode in sample_episodes(toy.test, 4, 2, 3, episodes=8, seed=5):
        logits = model(pictures(episode.support), episode.support_labels, pictures(episode.query))
        expected.append(100 * (logits.argmax(-1) == episode.query_labels).double().mean().item())
    assert len(set(expected)) > 1
    assert evaluate(model, toy.test, 4, 2, 3, episodes=8, seed=5).accuracies.tolist() == pytest.approx(
        expected
    )


def test_each_image_is_encoded_once(toy, model, tmp_path, monkeypatch):
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    counts = []
    model.backbone.register_forward_hook(lambda module, inputs, output: counts.append(len(inputs[0])))
    evaluate(model, toy.test, episodes=200)
    evaluate(model, toy.test, shot=5, episodes=200)
    assert sum(counts) == len(toy.test) + 4  # each call checks the cache against two images


def test_the_cache_follows_files_weights_and_code(tmp_path, make_folder, model):
    def agrees():
        images = load_dataset(tmp_path).test
        return torch.allclose(
            encode(model, images), model.encode(Pictures(images, model.backbone)(range(6))), atol=1e-5
        )

    make_folder(tmp_path, "ab", 3)
    assert agrees()
    Image.new("RGB", (40, 40), "red").save(tmp_path / "b" / "b02.png")
    assert agrees()
    model.load_state_dict(build("protonet", size=32, seed=1).state_dict())
    assert agrees()
    model.embed = lambda maps: -maps[-1].flatten(1)
    assert agrees()


@pytest.mark.parametrize("damage", ["zeros", "nan", "cut", "empty"])
def test_a_damaged_feature_file_is_made_again(toy, model, tmp_path, monkeypatch, damage):
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    right = encode(model, toy.test).clone()
    (file,) = tmp_path.glob("features/*-*")
    content = file.read_bytes()
    third = len(content) // 12 * 4
    middle = {
        "zeros": bytes(third),
        "nan": np.full(third // 4, np.nan, "f4").tobytes(),
        "cut": b"",
        "empty": None,
    }[damage]
    file.write_bytes(b"" if middle is None else content[:third] + middle + content[2 * third :])
    assert torch.equal(encode(model, toy.test), right)
    assert [one.read_bytes() for one in tmp_path.glob("features/*-*")] == [content]


def test_features_that_are_not_finite_are_never_stored(toy, model, tmp_path, monkeypatch):
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    hook = model.backbone.register_forward_hook(lambda _, __, maps: [maps[0] / (len(maps[0]) == 1)])
    with pytest.raises(FslkitError, match="features are not finite"):
        encode(model, toy.test)
    hook.remove()
    assert not list(tmp_path.glob("features/*-*")) and encode(model, toy.test).isfinite().all()


def test_each_framing_has_its_own_features(toy_folder, model):
    whole, cropped = (
        encode(model, load_dataset(toy_folder, "smoke", framing=how).test) for how in ("whole", "crop")
    )
    assert not torch.allclose(whole, cropped)


def test_a_result_names_the_data_that_it_was_trained_on(toy):
    run = train("protonet", toy, size=32)
    assert "trained on folder:toy" in repr(evaluate(run, load_dataset("airfields", "smoke").test))
    assert "trained on" not in repr(evaluate(run, toy.test))


def test_a_pair_of_trained_runs_says_that_the_seed_is_not_covered(facts):
    high, low = (Result(np.array([x, x + 1.0]), facts(training={})) for x in (80, 60))
    assert "seed noise unknown" in repr(paired(high, low))
    assert "seed" not in repr(paired(*(Result(r.accuracies, facts()) for r in (high, low))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, data: evaluate(model, data), "one split of a dataset"),
        (lambda model, data: evaluate("protonet", data.test), "a run, or a model"),
        (lambda model, data: evaluate(model, data.test, shot=0), "shot must be at least 1"),
        (lambda model, data: evaluate(model, data.test, shot=1.5), "shot must be a whole number"),
        (lambda model, data: evaluate(model, data.test, seed=2**70), "seed must be a whole number"),
        (lambda model, data: evaluate(model, data.test, episodes=10**12), "episodes must be a whole number"),
        (lambda model, data: evaluate(model, data.test, transduction="best"), "Unknown transduction"),
        (lambda model, data: encode(model, [1, 2]), "one split of a dataset"),
        (lambda model, data: train("protonet", data.train), "a dataset from"),
        (lambda model, data: train(model, data), "name must be text"),
        (lambda model, data: paired(1, 2), "a result of"),
    ],
)
def test_a_wrong_argument_gets_a_message(model, toy, call, message):
    with pytest.raises(FslkitError, match=message):
        call(model, toy)


def test_evaluation_uses_eval_mode_and_puts_the_model_back(toy, model):
    before = {name: value.clone() for name, value in model.train().state_dict().items()}
    with watch(model.backbone) as (seen,):
        evaluate(model, toy.val)
    assert model.training and not seen.output[0].requires_grad
    torch.testing.assert_close(model.state_dict(), before)


def test_intervals_and_pairs_agree_with_scipy(toy, model):
    a, b = (evaluate(m, toy.test, episodes=40) for m in (model, build("protonet", size=32, metric="cosine")))
    assert a.accuracy + a.ci95 == pytest.approx(stats.ttest_1samp(a.accuracies, 0).confidence_interval().high)
    low, high = stats.ttest_rel(a.accuracies, b.accuracies).confidence_interval()
    gap = paired(a, b)
    assert (gap.difference - gap.ci95, gap.difference + gap.ci95) == pytest.approx((low, high), abs=2e-3)
    assert gap.clear == (low > 0 or high < 0)
    assert "within" in repr(paired(a, a))


def test_different_episodes_cannot_be_paired(toy, model):
    for other, cause in [
        (evaluate(model, toy.test, seed=1), "seed"),
        (evaluate(model, toy.val), "fingerprint"),
    ]:
        with pytest.raises(FslkitError, match=f"differ in {cause}"):
            paired(evaluate(model, toy.test), other)


def test_a_record_comes_back_whole_and_holds_no_path(toy, tiny_timm, tmp_path):
    result, file = (
        evaluate(build("timm:test_resnet", weights=tiny_timm["weights"]), toy.test),
        tmp_path / "r.json",
    )
    write_results(file, [result])
    (back,) = read_results(file)
    assert np.array_equal(back.accuracies, result.accuracies) and back.facts == result.facts
    assert str(tmp_path.parent) not in file.read_text()
    file.write_text(json.dumps([result.record() | {"format": 99}]))
    with pytest.raises(FslkitError, match="newer fslkit"):
        read_results(file)


def test_scores_that_are_not_finite_are_not_counted_as_answers(toy, model):
    model.scale.data.fill_(float("nan"))
    with pytest.raises(FslkitError, match="not finite"):
        evaluate(model, toy.test)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"), [("frozen-swin", (74.2, 92.4)), ("frozen-dinov2", (77.2, 93.5))]
)
def test_frozen_baselines_on_uc_merced(real_data, name, expected):
    model, images = build(name), load_dataset("ucmerced", "paper").test
    measured = tuple(evaluate(model, images, shot=shot, episodes=2000).accuracy for shot in (1, 5))
    assert measured == pytest.approx(expected, abs=1.5)


@pytest.mark.slow
def test_the_probe_on_dinov2_keeps_up_with_its_prototypes(real_data):
    images = load_dataset("ucmerced").val.first(20)
    probe, frozen = (build(name, backbone="dinov2") for name in ("linear-probe", "frozen-dinov2"))
    assert paired(evaluate(probe, images, shot=5), evaluate(frozen, images, shot=5)).difference > -1
