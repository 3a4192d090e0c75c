"""Each lesson's main claims agree with its outputs. Lessons 12 and 14 to 16 have their own files."""

import re

import pytest

from fslkit.course.notebook import find_notebook, read_notebook
from fslkit.course.runner import run_notebooks

# The lesson, words of its text, how a printed line begins, and what must hold of the numbers in its rest
CLAIMS = [
    ("00", "climbs from 60%", "On the untrained network:", lambda start: start == 60),
    ("00", "to 92%", "step 200:", lambda loss, end: end == 92),
    ("01", "18 of the 20 queries are right", "18 of", lambda total: total == 20),
    ("01", "about three queries in four", "by hand:", lambda mean, _: 73 < mean < 77),
    ("01", "costs about eight points", "Euclidean prototypes minus cosine:", lambda gap, _: round(gap) == -8),
    (
        "02",
        "from 37% at one shot to 81%",
        "1-shot accuracy by stage:",
        lambda *s: s == (37, *sorted(s[1:3]), 81),
    ),
    ("03", "climbs from 51% to 79%", "1-shot accuracy on new species:", lambda *s: (s[0], s[-1]) == (51, 79)),
    ("03", "costs about four points", "held open minus learned:", lambda gap, _: round(gap) == -4),
    ("03", "costs about three", "shuffled minus learned:", lambda gap, _: round(gap) == -3),
    ("03", "some 300 times smaller", "one scale for each picture:", lambda size: 0.03 < size < 0.04),
    ("03", "some 300 times smaller", "a layer norm on each patch:", lambda size: 1e-4 < size < 1.3e-4),
    ("04", "about a fifth of its length", "A query moves by", lambda share: round(share) == 20),
    ("04", "nearly 90% of the vote", "by distance, the strongest fifth", lambda share: 85 < share < 90),
    ("04", "about four points more than PDM", "both minus PDM alone:", lambda gap, _: round(gap) == 4),
    ("04", "about two more than IGR", "both minus IGR alone:", lambda gap, _: round(gap) == 2),
    ("04", "19 points behind", "PDM's cosine minus its distance:", lambda gap, _: round(gap) == -19),
    (
        "04",
        "steps make no difference",
        "with IGR's steps minus without:",
        lambda gap, width: abs(gap) < width,
    ),
    ("05", "it climbs to 90%", "Frozen Swin-T: 84", lambda _, a, *b: (round(a), round(b[-1])) == (79, 90)),
    (
        "05",
        "it ends at 77%",
        "Frozen Swin-T: 80",
        lambda _, *curve: round(curve[-1]) == 77 and max(curve) < 80,
    ),
    ("05", "from 15% to 40%", "after:", lambda share: share == 40),
    ("05", "about 11 points ahead", "1-shot, grcd minus frozen-swin:", lambda gap, _: round(gap) == 11),
    ("05", "and 3 at five", "5-shot, grcd minus frozen-swin:", lambda gap, _: round(gap) == 3),
    ("05", "this run has 91.5", "1-shot, both stages:", lambda mean: mean == 91.5),
    ("05", "level with the warm-up", "1-shot, both minus the warm-up above:", lambda gap, ci: abs(gap) < ci),
    ("08", "about three points ahead", "M1 minus frozen", lambda gap, a, b: round(gap) == round(b / a) == 3),
    (
        "08",
        "from ± 1.2 to ± 0.7",
        "The difference's interval:",
        lambda *s: [round(x, 1) for x in s] == [1.2, 0.7],
    ),
    ("08", "GRC adds 1.9 points", "M2 minus M1", lambda gap, _: gap == 1.9),
    ("08", "and IGR 1.2", "M4 minus M3", lambda gap, _: round(gap, 1) == 1.2),
    ("08", "as good as one with gates", "M2 minus M2-open", lambda gap, width: abs(gap) < width),
    ("08", "falls by about six points", "M4 on NWPU:", lambda best, last: round(best - last) == 6),
    ("08", "helps twice and harms twice", "Adding RFSR:", lambda *gains: sum(g > 0 for g in gains) == 2),
    ("08", "CASA harms in all four", "Adding CASA:", lambda *gains: max(gains) < 0),
    (
        "09",
        "the silhouette to 0.09",
        "the original space",
        lambda value, near: (value, round(near)) == (0.09, 89),
    ),
    ("09", "from 0.12 to 0.42", "The pictures' own silhouettes:", lambda a, _, b: (a, b) == (0.12, 0.42)),
    ("09", "its silhouette is the lowest", "M1", lambda value: value == 0.05),
    ("11", "Seven of the nine", "7 of", lambda steps: steps == 9),
    ("11", "beats the published model", "ucmerced", lambda *gaps: max(gaps) < 0),
    (
        "13",
        "MAML's error to 0.5",
        "MAML: error after 0, 1 and 10 steps:",
        lambda _, one, ten: ten < one == 0.5,
    ),
    ("13", "a random start to 50%", "random start:", lambda *curve: curve[-1] == 50),
    ("13", "its step adds nothing", "ProtoMAML:", lambda *curve: curve == (98, 98)),
    ("13", "from 0.75 to 0.28", "with the leak: its true class has", lambda a, b: (a, b) == (0.751, 0.281)),
    ("13", "worth 1.5 points", "maml leak=true minus maml", lambda gap, *widths: gap == 1.5 > max(widths)),
    ("06", "64 against 74", "Distance from a picture to its mirror image:", lambda far: round(far) == 64),
    ("06", "about 10 points at one shot", "1-shot, frn minus protonet:", lambda gap, _: round(gap) == 10),
    ("06", "it is about four", "5-shot, frn minus protonet:", lambda gap, _: round(gap) == 4),
    ("06", "a little *behind* FRN", "1-shot, bifrn minus frn:", lambda gap, _: -2 < gap < 0),
    ("06", "On Dogs the order is the same", "dogs, 1-shot:", lambda proto, frn, bi: proto < bi < frn),
    ("06", "adds three more", "airfields, 1-shot:", lambda _, frn, bi: round(bi - frn) == 3),
    ("07", "nearly all of the probability", "The query's probabilities:", lambda *p: p[0] > 0.95),
    ("07", "4.9 points at one shot", "dogs, 1-shot:", lambda gap, _: round(gap, 1) == 4.9),
    ("07", "2.7 at five", "dogs, 5-shot:", lambda gap, _: round(gap, 1) == 2.7),
    (
        "10",
        "put 93% of their mass",
        "grcd: gates",
        lambda share, _, __, blob: (round(share), round(blob)) == (93, 70),
    ),
    ("10", "from 57% before guidance", "grcd: before guidance", lambda share, *_: round(share) == 57),
    (
        "10",
        "only ties with the blob",
        "grcd: guided attention",
        lambda share, _, __, blob: abs(share - blob) < 1,
    ),
    ("11", "we reach 91.5", "cub     GRCD-Net, Swin-T", lambda _, __, ours, *rest: round(ours, 1) == 91.5),
    ("10", "31.5% against 32.0%", "rrnet: Eigen-CAM", lambda share, *_: share == 31.5),
    ("10", "31.5% against 32.0%", "bifrn: Eigen-CAM", lambda share, *_: share == 32.0),
]


def check(cells, said, line, holds):
    assert said in " ".join(" ".join(cell.source.split()) for cell in cells if cell.cell_type == "markdown")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    printed = "\n".join(output.get("text") or output["data"].get("text/plain", "") for output in outputs)
    rest = re.search(rf"(?m)^ *{re.escape(line)}([^(\n]*)", printed)[1]
    assert holds(*map(float, re.findall(r"[-+]?\d+(?:\.\d+)?", rest))), f"{said}: {line}{rest}"


@pytest.mark.parametrize(("lesson", "said", "line", "holds"), CLAIMS)
def test_a_claim_is_in_the_stored_run(lesson, said, line, holds):
    check(read_notebook(find_notebook(lesson)).cells, said, line, holds)


# What a new run must bear out, so that a change to a model can fail it. Of the real datasets, the tests can
# count on UC Merced only. So the other lessons run on the drawn pictures, and are held to their ideas.
LIVE = {
    "01": (
        "ucmerced",
        [
            ("about three queries in four", "by hand:", lambda mean, _: 72 < mean < 78),
            ("costs about eight points", "Euclidean prototypes minus cosine:", lambda gap, _: -10 < gap < -6),
        ],
    ),
    "03": (
        "airfields",
        [
            ("climbs from", "1-shot accuracy on new species:", lambda first, *later: later[-1] > first + 10),
            ("costs about", "held open minus learned:", lambda gap, width: gap < -width),
            ("costs about", "shuffled minus learned:", lambda gap, width: gap < -width),
        ],
    ),
    "06": (
        "airfields",
        [
            ("about 10 points at one shot", "1-shot, frn minus protonet:", lambda gap, width: gap > width),
        ],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LIVE)
def test_a_new_run_bears_the_claims_out(lesson, tmp_path, request):
    dataset, claims = LIVE[lesson]
    if dataset == "ucmerced":
        request.getfixturevalue("real_data")
    run_notebooks([lesson], {"dataset": dataset, "profile": "quick"}, tmp_path)
    for said, line, holds in claims:
        check(read_notebook(tmp_path / find_notebook(lesson).name).cells, said, line, holds)
