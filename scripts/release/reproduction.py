"""Write docs/reproduction.md and docs/field.md from their templates and the committed records."""

import json
from pathlib import Path

import pandas as pd

from fslkit.analysis import ledger
from fslkit.analysis.background import read_background, share_table
from fslkit.analysis.effects import Effect, accuracies, by_variant
from fslkit.results import Result, paired, read_results
from fslkit.storage import shipped

TEMPLATE = Path(__file__).with_name("reproduction-template.md")
RECORDS = shipped("figures") / "records"
SHOTS = (1, 5)
BOLD = "\0"  # stands for ** in a cell, since a star there is only a star


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    text = "\n".join("| " + " | ".join(row) + " |" for row in rows)
    return text.replace("*", r"\*").replace(BOLD, "**")


def both_shots(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """One row in the place of a 1-shot and a 5-shot row. A budget that they share stands once."""
    joined = {name: " / ".join for name in table.columns.difference([*keys, "shot"], sort=False)}
    joined |= {"training": lambda budgets: " / ".join(dict.fromkeys(budgets))} if "training" in table else {}
    return table.groupby(keys, sort=False).agg(joined).reset_index()


def not_run(cells: pd.DataFrame) -> str:
    """In one sentence. Methods that lack the same datasets are named together."""
    lacking: dict[tuple[str, str], list[str]] = {}
    for name, datasets in cells.groupby("method", sort=False).dataset:
        method, backbone = str(name).split(", ")
        lacking.setdefault((backbone, ", ".join(datasets.unique())), []).append(method)
    return "; ".join(
        f"{', '.join(methods)} with {net} on {names}" for (net, names), methods in lacking.items()
    )


def step(results: list[Result], variant: str, other: str) -> str:
    """One variant minus another at one shot, with the interval over training seeds if there are several."""
    variants = by_variant(results, 1)
    gap = Effect.between(variants[variant], variants[other])
    return f"{gap.mean:+.1f}" if pd.isna(gap.seeds) else f"{gap.mean:+.1f} ± {gap.seeds:.1f}"


def ablation(dataset: str) -> str:
    results, rows = read_results(RECORDS / f"ablation-grcd-{dataset}.json"), []
    means = [accuracies(results, shot).accuracy for shot in SHOTS]
    published = ledger.published("ablations").query("paper == 'GRCD-Net'")
    theirs = published[published.dataset == dataset].set_index("variant").accuracy
    for variant, meaning, other in [
        ("frozen", "no head", ""),
        ("M1", "both branches, with prototypes", "frozen"),
        ("M2-open", "with GRC, and its gate held open", "M1"),
        ("M2", "with GRC", "M2-open"),
        ("M3", "with GRC and PDM", "M2"),
        ("M4", "with GRC, PDM and IGR", "M3"),
    ]:
        gain = f"{step(results, variant, other)} over {other}" if other else ""
        ours = " / ".join(f"{mean[variant]:.1f}" for mean in means) + "*"
        rows.append([variant, meaning, theirs.get(variant, ""), ours, gain])
    return markdown(
        pd.DataFrame(rows, columns=["variant", "model", "published, 1 shot", "ours", "step, 1 shot"])
    )


def evidence(results: list[Result]) -> dict[str, str]:
    """The figures that the verdicts quote."""

    def cell(model: str, backbone: str, dataset: str) -> list[Result]:
        return [ledger.pick(results, model, backbone, dataset, shot) for shot in SHOTS]

    def accuracy(model: str, dataset: str) -> str:
        return " / ".join(f"{result.accuracy:.1f}" for result in cell(model, "swin", dataset))

    def lead(model: str, other: str, dataset: str, backbone: str = "conv4") -> str:
        gaps = map(paired, cell(model, backbone, dataset), cell(other, backbone, dataset))
        return " / ".join(f"{gap.difference:+.1f} ± {gap.ci95:.1f}" for gap in gaps)

    table_5 = {name: read_results(RECORDS / f"ablation-grcd-{name}.json") for name in ("cub", "nwpu")}
    gates = share_table(read_background(RECORDS / "background-cub.json")).loc["grcd: gates"]
    return {
        "gates": f"{gates['trained']:.0f}",
        "gates_uniform": f"{gates['uniform']:.0f}",
        "gates_centre": f"{gates['centre prior']:.0f}",
        "gates_shuffled": gates["accuracy if shuffled"],
        **{name: accuracy("grcd", name) for name in ("cub", "nwpu")},
        **{f"{name}_gain": lead("grcd", "frozen-swin", name, "swin") for name in ("cub", "nwpu")},
        **{f"{name}_frozen": accuracy("frozen-swin", name) for name in ("ucmerced", "dogs")},
        **{f"{name}_steps": step(runs, "M4", "M1") for name, runs in table_5.items()},
        "cars": lead("rrnet", "bifrn", "cars"),
    }


def cropped_dogs(records: list[Result]) -> str:
    rows = []
    for model in ("protonet", "frn", "bifrn", "rrnet"):
        results = ledger.shipped_results(f"shipped:{model}-dogs", records)
        rows.append([model, " / ".join(f"{one.accuracy:.2f} ± {one.ci95:.2f}" for one in results)])
    return markdown(pd.DataFrame(rows, columns=["model", "accuracy on cropped dogs"]))


def omniglot(records: list[Result]) -> str:
    """The shipped models beside their papers' figures."""
    published, rows = ledger.published("omniglot").set_index(["model", "way", "shot"]).accuracy, []
    for model in ("protonet", "matchingnet", "maml", "protomaml"):
        results = ledger.shipped_results(f"shipped:{model}-omniglot", records)
        for way in (5, 20):
            own = [result for result in results if result.facts["way"] == way]
            theirs = " / ".join(str(published[model, way, k]) for k in SHOTS) if model in published else ""
            ours = " / ".join(f"{result.accuracy:.2f} ± {result.ci95:.2f}" for result in own)
            rows.append([model, way, theirs, ours, own[0].facts["episodes"], ledger.budget(own[0])])
    return markdown(pd.DataFrame(rows, columns=["model", "way", "published", "ours", "episodes", "training"]))


def field_page() -> str:
    rows = json.loads((RECORDS / "field.json").read_bytes())["rows"]
    datasets, table, widest = ["omniglot", "ucmerced", "flowers", "cars"], [], {600: 0.0, 100: 0.0, 20: 0.0}
    for row in rows:
        line = {"family": row["family"], "method": f"`{row['method']}`", "trained on": row["trained on"]}
        for name in datasets:
            text = " / ".join(f"{cell['accuracy']:.1f}" for cell in row[name])
            line[name] = f"{BOLD}{text}{BOLD}" if name == row["trained on"] else text
            widest[row["episodes"]] = max(widest[row["episodes"]], *(cell["ci95"] for cell in row[name]))
        table.append(line | {"seconds": f"{row['seconds']:.2g}"})
    usual, meta, tuned = (f"{width:.1f}" for width in widest.values())
    template = TEMPLATE.with_name("field-template.md").read_text(encoding="utf-8")
    return template.format(table=markdown(pd.DataFrame(table)), usual=usual, meta=meta, tuned=tuned)


def page() -> str:
    results = ledger.records()
    grcd = ledger.comparison("GRCD-Net", results)
    table = pd.concat([grcd, ledger.comparison("RR-Net", results)])
    ran = table.ours != ledger.NOT_RUN
    frozen = grcd[grcd["frozen-swin"] != ledger.NOT_RUN].rename(columns={"published": "GRCD-Net, published"})
    return TEMPLATE.read_text(encoding="utf-8").format(
        **evidence(results),
        cells=markdown(both_shots(table[ran].drop(columns=list(ledger.FROZEN)), ["method", "dataset"])),
        **{f"ablation_{name}": ablation(name) for name in ("cub", "nwpu")},
        cropped_dogs=cropped_dogs(results),
        omniglot=omniglot(results),
        not_run=not_run(table[~ran]),
        frozen=markdown(both_shots(frozen.drop(columns=["method", "ours", "training"]), ["dataset"])),
    )


if __name__ == "__main__":
    (shipped("docs") / "reproduction.md").write_text(page(), encoding="utf-8")
    (shipped("docs") / "field.md").write_text(field_page(), encoding="utf-8")
