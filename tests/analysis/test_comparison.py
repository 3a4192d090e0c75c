import numpy as np
import pytest
from scipy import stats

from fslkit import FslkitError, build, compare, evaluate, train
from fslkit.analysis.ablations import GRIDS, Effect, ablate, accuracies, effects
from fslkit.analysis.comparison import Comparison
from fslkit.analysis.variants import share_out
from fslkit.results import Result, read_results
from fslkit.training import trainer


@pytest.fixture
def result(facts):
    def make(label, seed, values):
        model = "frozen-swin" if seed is None else "grcd"
        return Result(
            np.array(values, float), facts(None if seed is None else {"seed": seed}, label=label, model=model)
        )

    return make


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
def test_a_difference_must_clear_both_noises(result, gains, verdict):
    hard, wobble = np.linspace(20, 80, 100), np.tile([2, -2], 50)
    results = [result("M1", seed, hard + 7 * seed) for seed in reversed(range(len(gains)))]
    results += [result("M2", seed, hard + 7 * seed + gain + wobble) for seed, gain in enumerate(gains)]
    table = effects("grcd", [result("frozen", None, hard), *results])
    assert table.loc["M2 minus M1", "verdict"] == verdict
    assert table["points"].tolist() == pytest.approx([7 * (len(gains) - 1) / 2, np.mean(gains)])
    assert accuracies(results).loc["M2", "runs"] == len(gains)


@pytest.mark.slow
def test_an_interrupted_grid_goes_on_from_its_finished_runs(toy, tiny_timm, tmp_path, monkeypatch):
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    trained, fit = [], trainer.fit

    def breaking(plan, *rest):
        trained.append((plan.model.settings["variant"], plan.seed))
        if len(trained) == 3:
            raise KeyboardInterrupt
        return fit(plan, *rest)

    monkeypatch.setattr(trainer, "fit", breaking)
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
        ({"refine": 1}, "Set frozen-swin.refine or grcd.refine"),
        ({"variants": ["M1"], "blocks": 1}, "blocks would have no effect"),
        ({"seeds": [1, 1]}, "different seeds"),
    ],
)
def test_a_bad_grid_is_refused(toy, arguments, message):
    with pytest.raises(FslkitError, match=message):
        ablate("grcd", toy, **arguments)


def test_a_change_goes_only_where_it_is_meant_and_has_an_effect():
    shared = share_out(GRIDS["grcd"], {"grcd.refine": 1, "size": 64, "episodes": 7, "blocks": 1})
    assert shared["frozen"].settings == {"size": 64}
    assert shared["M1"].settings == {"variant": "M1", "size": 64, "episodes": 7}
    assert shared["M4"].settings == {"refine": 1, "size": 64, "episodes": 7, "blocks": 1}


def test_seed_noise_is_known_only_if_every_trained_side_has_several_seeds(result):
    def verdict(*seeds):
        sides = [
            {s: result("x", s, 9 * side + np.arange(9.0)) for s in own} for side, own in enumerate(seeds)
        ]
        return Effect.between(*sides).verdict

    assert verdict([None], [None]) == verdict([None], [0, 1]) == verdict([0, 1], [0, 1]) == "beyond noise"
    assert verdict([0], [0, 1]) == verdict([None], [0]) == "beyond episode noise; seed noise unknown"


def test_compare_equals_training_and_testing_by_hand(toy):
    methods = {
        "plain": "protonet",
        "cosine": ("protonet", {"metric": "cosine"}),
        "start": build("protonet", size=32),
    }
    comparison = compare(methods, toy, seeds=[0, 1], shots=[2], size=32)
    by_hand = np.array(
        [
            [
                evaluate(train("protonet", toy, seed=s, size=32, metric=m), toy.test, shot=2).accuracy
                for s in (0, 1)
            ]
            for m in ("euclidean", "cosine")
        ]
    )
    assert comparison.accuracies()["runs"].tolist() == [2, 2, 1]
    assert comparison.accuracies()["sd of seeds"].tolist()[:2] == pytest.approx(by_hand.std(1, ddof=1))
    assert list(comparison.differences().index) == ["cosine minus plain", "start minus plain"]
    assert comparison.differences()["points"].iloc[0] == pytest.approx((by_hand[1] - by_hand[0]).mean())


@pytest.mark.parametrize(
    ("models", "changes", "message"),
    [
        (["protonet", ("frn", {"way": 50})], {}, "needs 50 classes"),
        (["protonet", "fnr"], {}, "Unknown model"),
        (["protonet", "protonet"], {}, "different labels"),
        (["protonet"], {"colour": 1}, "Unknown setting"),
        (["protonet"], {"shots": [1, 30]}, "30 shots"),
        ("protonet", {}, "a list of models"),
    ],
)
def test_a_mistake_is_found_before_anything_is_trained(toy, monkeypatch, models, changes, message):
    monkeypatch.delattr(trainer, "fit")
    with pytest.raises(FslkitError, match=message):
        compare(models, toy, seeds=[91], **changes)


def test_a_label_stays_text(result):
    label = r"a_b|c $\bad$ 5% <i>"
    comparison = Comparison([result(label, 0, [1, 2])], {label: ()})
    assert r"| a\_b\|c \$\\bad\$ 5% \<i\> |" in comparison.markdown()
    assert r"a\_b\textbar{}c \$\textbackslash{}bad\$ 5\% \textless{}i\textgreater{} &" in comparison.latex()
    comparison.figure().canvas.draw()  # it would raise on such maths


@pytest.mark.parametrize(("table", "figure"), [("t.md", "f.png"), ("t.tex", "f.pdf"), ("t.md", "f.svg")])
def test_the_command_writes_its_files_and_replaces_only_its_own(fslkit, toy_folder, tmp_path, table, figure):
    table, figure, records = tmp_path / table, tmp_path / figure, tmp_path / "r.json"
    command = [
        "compare",
        "protonet",
        "protonet transduction=soft-kmeans",
        "--dataset",
        toy_folder,
        "--shot",
        1,
    ]
    command += [
        "--profile",
        "smoke",
        "--set",
        "size=32",
        "--table",
        table,
        "--figure",
        figure,
        "--json",
        records,
    ]
    assert fslkit(*command).endswith(fslkit(*command)[-300:])
    assert "protonet transduction=soft-kmeans minus protonet" in table.read_text(encoding="utf-8")
    found = [(r.facts["training"]["seed"], r.facts["transductive"]) for r in read_results(records)]
    assert found == [(seed, wrapped) for seed in (0, 1, 2) for wrapped in (False, True)]
    for file in (records, figure, table):
        file.write_bytes(mine := file.read_bytes() + b"My notes")
        assert f"{file.name} exists, and has been changed" in fslkit(*command, fails=True)
        assert file.read_bytes() == mine
    fslkit(*command, "--force")
    assert b"My notes" not in records.read_bytes() + figure.read_bytes() + table.read_bytes()


def test_the_ablate_command(fslkit, toy_folder, tmp_path):
    options = [
        "--dataset",
        toy_folder,
        "--profile",
        "smoke",
        "--set",
        "size=32",
        "--json",
        tmp_path / "r.json",
    ]
    assert "RFSR minus BiFRN" in fslkit(
        "ablate", "rrnet", "--variant", "BiFRN", "--variant", "RFSR", *options
    )
    switches = [(r.facts["label"], r.facts["settings"]["rfsr"]) for r in read_results(tmp_path / "r.json")]
    assert switches == [("BiFRN", False)] * 2 + [("RFSR", True)] * 2
