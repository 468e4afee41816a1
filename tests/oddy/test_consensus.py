import csv
import json
from collections import Counter

import krippendorff
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from undersight.cli import main
from undersight.core.errors import InputError
from undersight.oddy.consensus.agreement import compute_krippendorff_alpha
from undersight.oddy.consensus.pipeline import merge_ratings
from undersight.oddy.consensus.votes import Vote, combine_votes

PANEL = """expert,photo,Cu,Ag,Pb
e1,1.jpg,P,P,T
e2,1.jpg,P,P,T
e3,1.jpg,T,P,T/U
e1,=2.jpg,P,T,
e2,=2.jpg,T,T,
e3,=2.jpg,U,P,
"""
OUTCOMES = [
    {"photo": "1.jpg", "Cu": "P", "Ag": "P", "Pb": "T", "verdict": "T"},
    {"photo": "=2.jpg", "Cu": "inconclusive", "Ag": "T", "Pb": "unrated", "verdict": "review"},
]


def write_table(directory, text, name="panel.csv"):
    (directory / name).write_text(text, "utf-8")
    return directory / name


def get_outcomes(sheets):
    return sorted(merge_ratings(sheets).tables["Photos"], key=lambda row: row["photo"])


def test_merge_ratings_reproduces_published_consolidation(real_data):
    result = merge_ratings(real_data / "oddy" / "ExpertLabels_AICWikiData.csv")
    actual = {row["photo"]: row for row in result.tables["Photos"]}
    differences = Counter()
    with (real_data / "oddy" / "ExpertLabels_AICWikiData_Consolidated.csv").open(
        encoding="utf-8-sig"
    ) as file:
        for row in csv.DictReader(file):
            for metal in ("Cu", "Ag", "Pb"):
                expected, outcome = row[f"Results{metal}"], actual[row["Image"]][metal]
                if outcome.lower() != expected.lower():
                    differences[metal if outcome == "U" else "", expected, outcome] += 1
    assert len(actual) == 170
    assert (result.details["ties"], result.details["inconclusive"]) == (21, 18)
    # Their script lets blanks outvote a rating of lead, and of no other metal.
    assert differences == {
        ("", "NA", "inconclusive"): 18,
        ("", "NA", "unrated"): 14,
        ("", "", "unrated"): 23,
        ("Pb", "", "U"): 4,
    }


@pytest.mark.parametrize("level", ["ordinal", "nominal"])
@given(counts=arrays(int, (12, 3), elements=st.integers(0, 3)))
def test_alpha_agrees_with_krippendorff_package(level, counts):
    actual = compute_krippendorff_alpha(counts, ordinal=level == "ordinal")
    if np.count_nonzero(counts[counts.sum(axis=1) > 1].sum(axis=0)) < 2:
        assert actual is None
    else:
        expected = krippendorff.alpha(value_counts=counts, level_of_measurement=level)
        assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "answers, outcome, verdict",
    [
        ("P P U", "P", "P"),
        ("U", "U", "U"),
        ("P T", "inconclusive", "review"),
        ("P ?", "inconclusive", "review"),
        ("? ? P", "inconclusive", "review"),
        ("T/U T/U P", "tie: T + U", "review"),
        ("P P U U T", "tie: P + U", "review"),
        ("P P T U", "P", "review"),
        ("P T T U", "T", "T"),
        ("", "unrated", "review"),
    ],
)
def test_vote_gives_outcome_and_verdict(answers, outcome, verdict):
    vote = Vote.from_responses(answers.split())
    assert (vote.outcome, combine_votes([vote, Vote.from_responses("PP")])) == (outcome, verdict)


@given(st.lists(st.sampled_from(["P", "T", "U", "P/T", "T/U", "P/U", "?"]), max_size=8))
def test_combine_votes_needs_majority_to_pass(answers):
    verdict = combine_votes([Vote.from_responses(answers)])
    assert Vote.from_responses(answers).outcome == Vote.from_responses(reversed(answers)).outcome
    if verdict in ("P", "T"):
        passing = [x for x in answers if x in ("P", verdict, f"P/{verdict}")]
        assert len(passing) > len(answers) / 2


def test_merge_ratings_accepts_table_variants(tmp_path):
    assert get_outcomes(write_table(tmp_path, PANEL)) == OUTCOMES
    (directory := tmp_path / "panel").mkdir()
    write_table(
        directory, "Image,ResultsCu,ResultsAg,ResultsPb\n1.jpg,P,P,T\n=2.jpg,P,T,n/a", "e1.csv"
    )
    words = "Spring\n\nFile;Lead;Copper (Cu);Silver\r\n1.JPG;temp;permanent;p\r\n=2;-;t;T\r\nDone"
    write_table(directory, words, "e2.csv")
    book = openpyxl.Workbook()
    for row in (["Photo", "Cu", "Ag", "Pb"], [1, "T", "P", "U or T"], ["'=2.jpg", "U", "P"]):
        book.active.append(row)
    book.save(directory / "e3.xlsx")
    assert get_outcomes([directory, directory / "e2.csv"]) == OUTCOMES
    nameless = "\n".join(line.partition(",")[2] for line in PANEL.splitlines())
    assert get_outcomes(write_table(tmp_path, nameless)) == OUTCOMES


def test_merge_ratings_compares_experts(tmp_path):
    first, _, third = merge_ratings(write_table(tmp_path, PANEL)).tables[
        "Experts against the others"
    ]
    assert list(first.values()) == pytest.approx(["e1", 9, 500 / 9, 300 / 9, 100 / 9])
    assert list(third.values()) == ["e3", 8, 25, 25, 50]


def test_merge_ratings_warns_of_unclear_text(tmp_path):
    result = merge_ratings(write_table(tmp_path, PANEL.replace("e2,1.jpg,P", "e2,1.jpg,shiny")))
    assert "'shiny' (1.jpg, Cu)" in result.warnings[0]
    assert result.tables["Photos"][0]["Cu"] == "inconclusive"


@pytest.mark.parametrize(
    "text, message",
    [
        (PANEL + "e1,1.JPG,U,P,T", "e1 rates Cu of 1.jpg twice"),
        (PANEL + ",3.jpg,U,P,T", "no expert"),
        (PANEL + "e1,,U,P,T", "no photo"),
        ("photo,Cu\n1,P\n2,T", "two experts"),
        ("photo,Cu,copper\n1,P,P", "cu, copper"),
        ("photo,rating\n1,P", "no column named Cu"),
        ("photo,Cu,Ag,Pb\n1,,,", "no ratings"),
        ("a,b\n1,2", "no column named photo"),
    ],
)
def test_merge_ratings_rejects_invalid_table(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        merge_ratings(write_table(tmp_path, text))


def test_consensus_command_escapes_formulas(tmp_path):
    with pytest.raises(SystemExit) as stop:
        main(["oddy", "consensus", str(write_table(tmp_path, PANEL)), "-o", str(tmp_path / "out")])
    assert not stop.value.code
    lines = (tmp_path / "out" / "ratings.csv").read_text("utf-8").splitlines()
    assert [line.split(",")[:5] for line in lines] == [
        ["photo", "Cu", "Ag", "Pb", "verdict"],
        ["1.jpg", "P", "P", "T", "T"],
        ["'=2.jpg", "", "T", "", "review"],
    ]
    assert json.loads((tmp_path / "out" / "findings.json").read_bytes())["inconclusive"] == 1
