"""Each lesson's main claims agree with its stored outputs. Lessons 12 and 14 to 16 have their own files."""

import re

import pytest

from fslkit.course.notebook import find_notebook, read_notebook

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
    ("03", "only from 0.87 to 0.96", "The gate runs from", lambda *ends: ends == (0.87, 0.96)),
    ("03", "the gate costs nothing", "flat minus learned:", lambda gap, width: abs(gap) < width),
    ("03", "the gate costs nothing", "shuffled minus learned:", lambda gap, width: abs(gap) < width),
    ("03", "gains 0.4 points", "held open minus learned:", lambda gap, _: round(gap, 1) == 0.4),
    ("04", "the queries by a hundredth of that", "A query moves by", lambda share: share < 0.06),
    ("04", "support moves by 4%", "A support vector moves by", lambda share: round(share) == 4),
    ("04", "about five points more", "both minus PDM alone:", lambda gap, _: round(gap) == 5),
    ("04", "about five points more", "both minus IGR alone:", lambda gap, _: round(gap) == 5),
    (
        "05",
        "at 80%, and climbs to 87%",
        "Frozen Swin-T: 79",
        lambda _, a, *b: (round(a), round(b[-1])) == (80, 87),
    ),
    (
        "05",
        "falls from 78% to 72%",
        "Frozen Swin-T: 80",
        lambda _, a, b, c, d: (round(b), round(d)) == (78, 72),
    ),
    ("05", "from 15% to 47%", "after:", lambda share: share == 47),
    ("05", "6.5 points ahead", "1-shot, grcd minus frozen-swin:", lambda gap, _: round(gap, 1) == 6.5),
    ("05", "1.7 points *behind*", "5-shot, grcd minus frozen-swin:", lambda gap, _: round(gap, 1) == -1.7),
    ("05", "85.8 at one shot", "1-shot test:", lambda ours, frozen: ours == 85.8 > frozen),
    (
        "05",
        "no longer behind at five shots",
        "5-shot test:",
        lambda ours, frozen: ours == 94.2 > frozen,
    ),
    ("08", "about eight points ahead", "M1 minus frozen", lambda gap, a, b: round(gap) == 8 and a < b < 1),
    ("08", "from ± 1.2 to ± 0.7", "The difference's interval:", lambda a, b: (round(a, 1), b) == (1.2, 0.7)),
    ("08", "GRC's step of −0.8", "M2 minus M1", lambda gap, a, b: round(gap, 1) == -0.8 and a < -gap < b),
    ("08", "IGR's of −0.7", "M4 minus M3", lambda gap, a, b: round(gap, 1) == -0.7 and a < -gap < b),
    ("08", "Holding the gate open changes nothing", "M2 minus M2-open", lambda gap, *_: abs(gap) < 0.05),
    ("08", "Nor does hiding the queries", "M4 minus M4-inductive", lambda gap, *_: abs(gap) < 0.05),
    ("08", "*worst* on the training classes", "M1 ends at", lambda old, new: old < 94 and new > 88.5),
    ("08", "*worst* on the training classes", "M4 ends at", lambda old, new: old > 94 and new < 88.5),
    ("08", "differ by more than that", "All depths:", lambda a, b, low, high: b - a < high - low),
    ("08", "helps twice and harms twice", "Adding RFSR:", lambda *gains: sum(g > 0 for g in gains) == 2),
    ("08", "CASA harms in all four", "Adding CASA:", lambda *gains: max(gains) < 0),
    ("09", "Training raises that to 0.31", "the original space", lambda value, _: value == 0.31),
    ("09", "two or three times the true one", "The pictures' own silhouettes:", lambda *s: min(s) > 0.6),
    ("09", "the loosest, at 0.23 to 0.26", "M1", lambda *s: (min(s), max(s)) == (0.23, 0.26)),
    ("09", "M4's are at 0.31 or more", "M4", lambda *s: min(s) == 0.31),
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
    ("10", "put 13.9% of their mass", "grcd: gates", lambda share, *gaps: share == 13.9 and gaps[2] < 0),
    ("10", "to put 29.7% on", "grcd-plus: gate", lambda share, *gaps: share == 29.7 and gaps[2] > gaps[3]),
    ("10", "51.0% of it", "grcd: before guidance", lambda share, *_: share == 51.0),
    ("11", "we reach 85.8", "flowers GRCD-Net, Swin-T", lambda _, __, ours, *rest: round(ours, 1) == 85.8),
    ("10", "31.5% against 32.0%", "rrnet: Eigen-CAM", lambda share, *_: share == 31.5),
    ("10", "31.5% against 32.0%", "bifrn: Eigen-CAM", lambda share, *_: share == 32.0),
]


@pytest.mark.parametrize(("lesson", "said", "line", "holds"), CLAIMS)
def test_a_claim_is_in_the_stored_run(lesson, said, line, holds):
    cells = read_notebook(find_notebook(lesson)).cells
    assert said in " ".join(" ".join(cell.source.split()) for cell in cells if cell.cell_type == "markdown")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    printed = "\n".join(output.get("text") or output["data"].get("text/plain", "") for output in outputs)
    rest = re.search(rf"(?m)^ *{re.escape(line)}([^(\n]*)", printed)[1]
    assert holds(*map(float, re.findall(r"[-+]?\d+(?:\.\d+)?", rest)))
