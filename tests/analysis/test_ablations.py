import numpy as np
import pytest
from scipy import stats

from fslkit import FslkitError, build, training
from fslkit.analysis.ablations import GRIDS, Effect, ablate, accuracies, effects
from fslkit.results import Result


def result(label, seed, values):
    facts = dict.fromkeys(["fingerprint", "way", "query", "episodes", "seed"], 0) | {
        "label": label,
        "shot": 1,
    }
    return Result(np.array(values, float), facts | ({} if seed is None else {"training": {"seed": seed}}))


def test_the_grids_hold_what_the_papers_vary():
    assert len({tuple(v.settings.values()) for v in GRIDS["rrnet"].values()}) == 8
    assert len(GRIDS["grcd-depths"]) == 12
    for grid in GRIDS.values():
        assert {other for variant in grid.values() for other in variant.against} <= set(grid)


def test_holding_the_gate_open_changes_no_other_starting_weight():
    gated, open_ = (build("grcd", backbone="conv4", dim=16, gate=on).state_dict() for on in (True, False))
    assert all((gated[name] == value).all() for name, value in open_.items())
    assert {name.split(".")[2] for name in gated.keys() - open_.keys()} == {"gate"}


def test_the_two_intervals_agree_with_scipy():
    values = np.random.RandomState(0).normal(1, 5, (3, 50))
    effect = Effect.of(values)
    for width, means in [(effect.episodes, values.mean(0)), (effect.seeds, values.mean(1))]:
        assert effect.mean + width == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval().high)


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([0.1], "within episode noise"),
        ([3], "beyond episode noise; seed noise unknown"),
        ([6, -1, 4], "within seed noise"),
        ([3, 3.2, 2.9], "beyond noise"),
        ([-3, -3.2, -2.9], "beyond noise"),
    ],
)
def test_a_difference_must_clear_both_noises(gains, verdict):
    hard, wobble = np.linspace(20, 80, 100), np.tile([2, -2], 50)
    results = [result("M1", seed, hard + 7 * seed) for seed in reversed(range(len(gains)))]
    results += [result("M2", seed, hard + 7 * seed + gain + wobble) for seed, gain in enumerate(gains)]
    table = effects("grcd", [result("frozen", None, hard), *results])
    assert table.loc["M2 minus M1", "verdict"] == verdict
    assert table["points"].tolist() == pytest.approx([7 * (len(gains) - 1) / 2, np.mean(gains)])
    assert accuracies(results).loc["M2", "runs"] == len(gains)


def test_an_interrupted_grid_goes_on_from_its_finished_runs(toy, tiny_timm, tmp_path, monkeypatch):
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    trained, fit = [], training.Trainer.fit

    def breaking(trainer):
        trained.append((trainer.model.settings["variant"], trainer.seed))
        if len(trained) == 3:
            raise KeyboardInterrupt
        fit(trainer)

    monkeypatch.setattr(training.Trainer, "fit", breaking)
    arguments = {"variants": ["frozen", "M1", "M2"], "seeds": [0, 1], "shots": [1], "dim": 16, **tiny_timm}
    with pytest.raises(KeyboardInterrupt):
        ablate("grcd", toy, **arguments)
    results = ablate("grcd", toy, **arguments)
    assert trained == [("M1", 0), ("M2", 0), ("M1", 1), ("M1", 1), ("M2", 1)]
    assert accuracies(results)["runs"].to_dict() == {"frozen": 1, "M1": 2, "M2": 2}
    assert list(effects("grcd", results).index) == ["M1 minus frozen", "M2 minus M1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variants": ["M9"]}, "Unknown variant"),
        ({"gate": False}, "sets gate itself"),
        ({"seeds": [1, 1]}, "different seeds"),
    ],
)
def test_a_bad_grid_is_refused(toy, arguments, message):
    with pytest.raises(FslkitError, match=message):
        ablate("grcd", toy, **arguments)
