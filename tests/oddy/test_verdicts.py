from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undersight import Finding, InputError, Result, oddy
from undersight.oddy.coupons import METALS, RATINGS
from undersight.oddy.file_names import assign_tests, parse_test_name
from undersight.oddy.rating.verdicts import CouponRating, RiskLimit, decide_verdict


def make_coupon(label, confidence=0.999, **fields):
    metal, rating = label.split("-")
    rest = (1 - confidence) / 2
    return CouponRating(
        metal, [confidence if item == rating else rest for item in RATINGS], **fields
    )


def make_coupons(labels):
    return [make_coupon(label) for label in labels.split()]


@pytest.mark.parametrize(
    ("labels", "verdict", "reason"),
    [
        ("Cu-P Ag-P Pb-P", "P", None),
        ("Cu-P Cu-P Ag-P Ag-P Pb-T Pb-T", "T", None),
        ("Cu-U Ag-P Pb-T", "U", None),
        ("Cu-P Cu-T Ag-P Ag-P Pb-P Pb-P", "review", "copper coupons disagree (P/T)"),
        ("Cu-U Cu-U Ag-P Ag-T Pb-P Pb-P", "review", "silver coupons disagree"),
        ("Cu-P Cu-P Pb-P Pb-P", "review", "no silver coupon"),
        ("Cu-P Cu-P Ag-P Pb-P Pb-P", "review", "missed or misclassified"),
        ("", "review", "no coupons"),
    ],
)
def test_decide_verdict_uses_worst_coupon(labels, verdict, reason):
    decision = decide_verdict(make_coupons(labels), RiskLimit())
    assert decision.verdict == verdict
    assert reason in decision.reasons[0] if reason else not decision.reasons


def test_decide_verdict_applies_risk_limit():
    coupons = [*make_coupons("Cu-P Ag-P"), make_coupon("Pb-P", 0.96)]
    assert decide_verdict(coupons, RiskLimit(0.01)).verdict == "review"
    lenient = decide_verdict(coupons, RiskLimit(0.05))
    assert (lenient.verdict, lenient.false_pass_probability) == ("P", pytest.approx(0.042))


def test_decide_verdict_pools_only_independent_errors():
    twice = [*make_coupons("Cu-P Cu-P Ag-P Ag-P"), *[make_coupon("Pb-P", 0.96)] * 2]
    assert decide_verdict(twice, RiskLimit(0.01, error_correlation=1)).verdict == "review"
    assert decide_verdict(twice, RiskLimit(0.01, error_correlation=0)).verdict == "P"


def test_decide_verdict_warning_blocks_pass_but_not_failure():
    glaring = make_coupon("Ag-P", warning="glare may hide corrosion")
    assert decide_verdict([*make_coupons("Cu-P Pb-P"), glaring], RiskLimit()).verdict == "review"
    assert decide_verdict([*make_coupons("Cu-U Pb-P"), glaring], RiskLimit()).verdict == "U"
    outlier = make_coupon("Ag-U", warning="unlike the references")
    assert decide_verdict([*make_coupons("Cu-P Pb-P"), outlier], RiskLimit()).verdict == "review"
    assert (
        decide_verdict([*make_coupons("Cu-P Pb-P"), make_coupon("Ag-U", 0.5)], RiskLimit()).verdict
        == "review"
    )


PROBABILITIES = st.lists(st.floats(0, 12), min_size=3, max_size=3).map(
    lambda logs: (np.exp(logs) / np.exp(logs).sum()).tolist()
)


@given(st.lists(PROBABILITIES, min_size=6, max_size=6), st.floats(0.001, 0.5), st.floats(0, 1))
def test_decide_verdict_is_conservative_and_order_independent(
    probabilities, limit, error_correlation
):
    all_six = [
        CouponRating(metal, item) for metal, item in zip(METALS * 2, probabilities, strict=True)
    ]
    decision = decide_verdict(all_six, RiskLimit(limit, error_correlation))
    assert decision.verdict in ("review", RATINGS[np.argmax(probabilities, axis=1).max()])
    assert (
        decision.verdict
        == decide_verdict(all_six[::-1], RiskLimit(limit, error_correlation)).verdict
    )
    assert decision.verdict == "review" or decision.false_pass_probability <= limit + 1e-4


def make_reviewed_result(*labels, review="accepted"):
    findings = [
        Finding(number, label, 1.0, (0, 0, 1, 1), 1, details={"review": review})
        for number, label in enumerate(labels, 1)
    ]
    return oddy.with_ratings(Result("a.jpg", "review", np.zeros((1, 1)), findings, job="oddy"))


def test_with_ratings_uses_confirmed_ratings():
    settled = make_reviewed_result("Cu-P", "Cu-T", "Ag-P", "Pb-P")
    assert (settled.verdict, settled.headline) == ("T", "Temporary (T): decided by copper")
    assert make_reviewed_result("Cu-P", "Ag-P", "Pb").verdict == "review"
    assert make_reviewed_result("Cu-P", "Ag-P", "Pb-P", review="open").verdict == "review"
    with pytest.raises(InputError, match="Cu, Ag or Pb"):
        make_reviewed_result("Zn-P")


def make_photo_entry(path, labels, **fields):
    evidence = {
        "caution": RiskLimit().to_record(),
        "coupons": [x.to_record() for x in make_coupons(labels)],
    }
    return {"input": path, "source": Path(path).name, "evidence": evidence, **fields}


def test_judge_tests_combines_photos():
    clean = "Cu-P Ag-P Pb-P"
    done = [
        *(make_photo_entry("1_GA.jpg", clean), make_photo_entry("2_GA.jpg", "Cu-P Ag-P Pb-U")),
        *(make_photo_entry("1_Si.jpg", clean), make_photo_entry("2_Si.jpg", clean)),
        *(make_photo_entry("3_GA.jpg", clean), make_photo_entry("3_Si.jpg", "")),
        make_photo_entry("4.jpg", clean, invalid="the control is corroded"),
        *(make_photo_entry("a.jpg", "Cu-T"), make_photo_entry("b.jpg", "Ag-P Pb-P")),
    ]
    rows = oddy.judge_tests(done, {"a.jpg": "foam", "b.jpg": "Foam"})["tests"]
    verdicts = {row["test"]: row["verdict"] for row in rows}
    assert verdicts == {"1": "P", "2": "review", "3": "review", "4": "review", "foam": "T"}
    partial = oddy.judge_tests(done[:1], {"1_Si.jpg": "1"})["tests"][0]
    assert (partial["verdict"], partial["reasons"]) == ("review", "1_Si.jpg could not be graded")
    assert (rows[1]["Pb"], rows[1]["photos"]) == ("P/U", "2_GA.jpg; 2_Si.jpg")


def test_judge_tests_joins_lightings_of_same_coupons_only():
    def get_verdict(first, second):
        done = [
            make_photo_entry(first, "Cu-P Ag-P Pb-P"),
            make_photo_entry(second, "Cu-P Ag-P Pb-P"),
        ]
        done[1]["evidence"]["coupons"][2]["chances"] = [0.45, 0.55, 0.0]
        done[1]["evidence"]["caution"]["limit"] = 0.1
        return oddy.judge_tests(done, {first: "1", second: "1"})["tests"][0]["verdict"]

    assert (get_verdict("1_GA.jpg", "1_Si.jpg"), get_verdict("a.jpg", "b.jpg")) == ("P", "review")


def test_parse_test_name_groups_only_lightings():
    same = ["7_GA.jpg", "7_SI.jpg", "7_GAo (2).jpg", "7_Free Light.jpg", "7_Si2.jpg", "7_GA_S1.jpg"]
    assert set(map(parse_test_name, same)) == {"7"}
    distinct = ["IMG_1.jpg", "IMG_2.jpg", "7_gasket.jpg", "7_silk.jpg", "Si.jpg", "x/IMG_1.jpg"]
    assert len(set(assign_tests([Path(name) for name in distinct]))) == len(distinct)
