"""What goes into the papers' tables and figures. The results are made up, so that no record is relied on."""

import re
import shlex
import shutil
import subprocess
import time
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pytest
import typer

from fslkit import FslkitError, build, train
from fslkit.analysis import ledger, papers
from fslkit.analysis.grids import GRIDS
from fslkit.analysis.inspection import watch
from fslkit.analysis.papers import cost
from fslkit.analysis.papers.missing import what_is_missing
from fslkit.analysis.papers.sources import Sources
from fslkit.cli import app
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.models.registry import choose_settings
from fslkit.results import Result, write_results

ODD = r"my_net & $5 {50%} | <b> #1 \end"


@pytest.fixture(scope="module")
def kit():
    return Sources()


@pytest.fixture
def made(kit):
    """A result with this accuracy, of a model as it is published unless `settings` say otherwise."""
    like = ledger.pick(kit.ours, "grcd", "swin", "cub", 1).facts

    def make(model, dataset, accuracy, episodes=500, seed=0, settings=None, **changes):
        facts = deepcopy(like) | {"model": model, "dataset": dataset, "episodes": 4, "copy": ORIGINAL}
        known = model in ledger.METHODS.values()
        facts["settings"] = choose_settings(model if known else "protonet", settings or {})
        facts["training"] |= {"dataset": dataset, "seed": seed, "copy": changes.get("copy", ORIGINAL)}
        facts["training"]["recipe"]["episodes"] = episodes
        return Result(np.full(4, float(accuracy)), facts | changes)

    yield make
    plt.close("all")


@pytest.fixture
def given(kit, tmp_path):
    """Sources with just these results of ours, and those of the user's in a folder."""

    def sources(ours=(), yours=(), profile="quick"):
        write_results(tmp_path / "my runs" / "one" / "results.json", yours)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ledger, "records", lambda: list(ours))
            found = Sources("auto", profile, tmp_path / "my runs" if yours else "")
        found.runs = []
        return found

    return sources


def cells(table, name, source):
    (row,) = [row for row in table.rows if (row[0].split()[0], row[2]) == (name, source)]
    return row[3:]


def test_every_published_figure_is_in_its_table(kit):
    published = ledger.published()
    for (paper, number), rows in published.groupby(["paper", "table"]):
        table = papers.accuracy_table(kit, paper, number)
        shown = [cell for row in table.rows if row[2] == "published" for cell in row[3:] if cell != "-"]
        assert shown == [f"{row.accuracy:.2f} ± {row.ci95:.2f}" for row in rows.itertuples()]


def test_a_cell_has_its_budget_and_copy_or_says_that_it_was_not_run(made, given):
    ours = [made("rrnet", "cars", 60, copy="resized"), made("rrnet", "dogs", 80, copy="cropped to the dog")]
    table = papers.accuracy_table(given(ours), "RR-Net", 1)
    assert cells(table, "RR-Net", "ours") == [*["not run"] * 4, "60.00 ± 0.00* (1)", "not run"]
    assert re.search("Training: 500 episodes.*Copy: resized", table.notes[0])
    assert any("rrnet --dataset dogs --set backbone=conv4" in command for command in table.missing)


def test_a_user_s_runs_get_rows_of_their_own_by_backbone(made, given):
    deep = {"backbone": "resnet12"}
    yours = [
        *(
            made("rrnet", "dogs", 40 + 40 * seed, seed=seed, settings=deep, shot=k)
            for seed in (0, 1)
            for k in (1, 5)
        ),
        made("rrnet", "dogs", 100, episodes=10, settings=deep),  # better, but shorter
        made("unregistered", "ucmerced", 20, settings=deep),
    ]
    sources = given(yours=yours)
    shallow, table = (papers.accuracy_table(sources, "RR-Net", number) for number in (1, 2))
    assert "yours" not in shallow.markdown() and "UC Merced" not in shallow.markdown()
    assert cells(table, "RR-Net", "yours")[2:4] == ["60.00 ± 0.00 (1)"] * 2
    assert "the mean of seeds 0, 1" in table.notes[0]
    assert (table.heads[-1][0], cells(table, "unregistered", "yours")[-1]) == (
        "UC Merced",
        "20.00 ± 0.00 (2)",
    )
    assert [command for command in table.missing if "rrnet --dataset dogs" in command] == []


def test_a_smoke_result_counts_only_at_smoke_and_is_named_when_left_out(made, given):
    yours = [made("frn", "cars", 20, profile="smoke", label="trial")]
    table = papers.accuracy_table(sources := given(yours=yours), "RR-Net", 1)
    assert "yours" not in table.markdown() and "- trial: FRN" in what_is_missing(sources, {"Table 1": table})
    table = papers.accuracy_table(sources := given(yours=yours, profile="smoke"), "RR-Net", 1)
    assert "mean nothing" in table.notes[0] and "trial" not in what_is_missing(sources, {"Table 1": table})


def test_an_ablation_keeps_to_one_budget_and_to_common_seeds(made, given):
    ours = [made("grcd", "cub", 20 * n, settings={"variant": f"M{n}"}, label="any") for n in (1, 2, 3, 4)]
    ours += [made("grcd", "cub", 100, episodes=2000), made("grcd", "cub", 0, seed=1)]
    sources = given(ours)
    table = papers.ablation_table(sources, "GRCD-Net")
    assert [cells(table, f"M{n}", "ours")[0][:5] for n in (1, 2, 3, 4)] == [
        "20.00",
        "40.00",
        "60.00",
        "80.00",
    ]
    assert [shlex.split(command)[4] for command in table.missing] == ["cars", "nwpu"]
    assert cells(papers.accuracy_table(sources, "GRCD-Net", 2), "GRCD-Net", "ours")[0].startswith("100.00")


def test_the_depths_are_drawn_only_from_a_sweep(made, given):
    alone = papers.depth_figure(given([made("grcd", "cub", 80)]))
    assert alone.figure is None and "grcd-depths" in alone.missing[0]
    grid = GRIDS["grcd-depths"].values()
    sweep = [made("grcd", "cub", 20 * max(one.settings.values()), settings=one.settings) for one in grid]
    whole, part = papers.depth_figure(given(sweep)), papers.depth_figure(given(sweep[:2]))
    assert (len(whole.figure.axes), whole.missing) == (3, [])
    assert part.figure.axes[0].lines[0].get_xydata().tolist() == [[1, 20], [2, 40]]
    assert "blocks=4" in part.notes[-1] and part.missing


def test_curves_of_a_cropped_copy_are_named_and_give_way_to_the_real_one(made, given, kit):
    sources = given()
    sources.runs = [run for run in kit.runs if run.dataset == "dogs"]
    drawing = papers.curves_figure(sources, 7)
    assert [panel.get_title() for panel in drawing.figure.axes] == [
        "Stanford Dogs (a cropped copy stands in)"
    ]
    assert sum("--dataset dogs" in command for command in drawing.missing) == 2
    sources.yours = [made("rrnet", "dogs", 60, shot=5)]
    (panel,) = papers.curves_figure(sources, 7).figure.axes
    assert (panel.get_title(), [line.get_label() for line in panel.lines]) == (
        "Stanford Dogs",
        ["RR-Net (yours)"],
    )
    assert papers.curves_figure(sources, 8).figure is None


def test_the_time_is_of_80_pictures_and_leaves_out_other_jobs(monkeypatch):
    monkeypatch.setattr(cost, "EPISODES", 2)
    monkeypatch.setenv("FSLKIT_DEVICE", "cpu")
    model = build("protonet", size=16)
    model.register_forward_hook(lambda *_: time.sleep(0.3))  # as if another job had the CPU
    with watch(model.backbone) as (seen,):
        measured = cost.measure(model)
    assert len(seen.inputs[0]) == 80 and measured.episodes == 2 and measured.clock > 0.3
    table = cost.Table(6, "")
    cell = cost._cost_cells(table, measured._replace(clock=0.5, processor=0.2))[-1]
    assert cell == "200.0 (1)" and "The clock gave 500 ms" in table.notes[0]
    assert cost._cost_cells(table, measured._replace(clock=0.5, processor=4))[-1] == "500.0 (2)"


def test_the_listed_commands_are_fslkit_s(made, given):
    sources = given(yours=[made("frn", "cars", 20)])
    exhibits = [papers.accuracy_table(sources, "GRCD-Net", 3), papers.ablation_table(sources, "RR-Net")]
    commands = typer.main.get_command(app).commands
    for line in [command for one in [*exhibits, papers.depth_figure(sources)] for command in one.missing]:
        _, name, *words = shlex.split(line)
        values = commands[name].make_context(name, words).params
        assert "my runs" in str(values.get("out") or values["json"])


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(FslkitError, match="has no runs and no result records"):
        Sources(runs=tmp_path)


def test_a_label_stays_text_in_markdown(made, given):
    text = papers.accuracy_table(given(yours=[made(ODD, "cars", 20)]), "RR-Net", 1).markdown()
    assert (
        len({len(re.findall(r"(?<!\\)\|", line)) for line in text.splitlines() if line.startswith("|")}) == 1
    )
    assert r"my\_net \& \$5 {50%} \| \<b\>" in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_alone_and_within_a_document(made, given, tmp_path):
    table = papers.accuracy_table(given(yours=[made(ODD, "cars", 20, copy=f"84 × 84, {ODD}")]), "RR-Net", 1)
    (tmp_path / "table.tex").write_text(table.latex(), encoding="utf-8")
    twice = (
        r"\documentclass{article}\begin{document}\input{table}\input{table}\typeout{went on}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(twice, encoding="utf-8")
    for name in ("table", "paper"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0 and (tmp_path / f"{name}.pdf").exists(), done.stdout
    assert b"went on" in done.stdout


@pytest.mark.slow
def test_a_user_s_variants_take_the_place_of_the_record(toy, toy_folder, tmp_path):
    for variant in ("M2", "M4"):
        train("grcd", toy, out=tmp_path / variant, variant=variant, episodes=1)
    drawing = papers.variants_figure(Sources(str(toy_folder), "smoke", tmp_path))
    ((_, record),) = drawing.records.items()
    assert [(row["variant"], len(row["t-SNE"])) for row in record["rows"]] == [("M2", 35), ("M4", 35)]
    assert drawing.figure.axes[0].get_title().startswith("M2 on toy") and "Your runs" in drawing.notes[0]
    assert (
        record.keys()
        == ledger.read_json(ledger.shipped("figures") / "records/variant-spaces.json", "").keys()
    )


def test_a_user_s_model_is_measured_if_its_code_is_known(made, given, monkeypatch):
    monkeypatch.setattr(cost, "measure", lambda model: cost.Cost(1e6 * len(model.name), 0, 1, 1, 1))
    table = papers.cost_table(given(yours=[made("frn", "cub", 40), made("unregistered", "nwpu", 20)]))
    assert [cells(table, *row)[0] for row in [("GRCD-Net", "ours"), ("FRN", "yours")]] == ["4.00", "3.00"]
    assert cells(table, "unregistered", "yours")[0].startswith("not measured")
    assert any("-p method FILE.py" in note for note in table.notes)
