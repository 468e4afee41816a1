"""Combine rated coupons into the material's verdict. An uncertain test gets "review"."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

import numpy as np

from undersight.core.errors import InputError
from undersight.oddy.coupons import METAL_NAMES, METALS, RATINGS, REVIEW

DEFAULT_RISK, MAX_RISK = 0.01, 0.5
NO_COUPONS = "no coupons were found"
NOT_RATED = "the coupons are measured but not rated"


@dataclass(frozen=True)
class VerdictParameters:
    """Thresholds of `decide_verdict`."""

    min_verdict_confidence: float = 0.6  # of the deciding metal
    min_coupon_confidence: float = 0.9  # below it, coupons that differ are pooled
    duplicate_mismatch_rate: float = 0.02  # 1.6% of the Met's pairs have different ratings


_PARAMS = VerdictParameters()


class CouponRatingRecord(TypedDict):
    """A `CouponRating` as results store it. The keys are fixed."""

    metal: str
    chances: list[float] | None
    doubt: str | None
    vouched: bool
    joined: str | None


class RiskLimitRecord(TypedDict):
    """A `RiskLimit` as results store it. The keys are fixed."""

    limit: float
    echo: float


@dataclass(frozen=True)
class CouponRating:
    """One coupon in one photo.

    Attributes
    ----------
    probabilities : of P, T and U; None if it is unrated.
    warning : why ``probabilities`` is unreliable.
    is_confirmed : a person gave the rating.
    joint_rating : the rating under all lightings, where this view alone is uncertain.
    """

    metal: str
    probabilities: list[float] | None = None
    warning: str | None = None
    is_confirmed: bool = False
    joint_rating: str | None = None

    @property
    def rating(self) -> str | None:
        if self.joint_rating or not self.probabilities:
            return self.joint_rating
        return RATINGS[self.probabilities.index(max(self.probabilities))]

    @property
    def confidence(self) -> float:
        return max(self.probabilities or [0.0])

    def compute_exceedance(self, rating: str) -> float:
        """Return the probability that the true rating is worse than ``rating``."""
        return sum((self.probabilities or [])[RATINGS.index(rating) + 1 :])

    def to_record(self) -> CouponRatingRecord:
        """Return the stored form."""
        return {
            "metal": self.metal,
            "chances": self.probabilities,
            "doubt": self.warning,
            "vouched": self.is_confirmed,
            "joined": self.joint_rating,
        }

    @classmethod
    def from_record(cls, record: CouponRatingRecord) -> "CouponRating":
        """Invert `to_record`."""
        return cls(
            record["metal"], record["chances"], record["doubt"], record["vouched"], record["joined"]
        )


@dataclass(frozen=True)
class RiskLimit:
    """The limit on one verdict's false-pass probability.

    ``error_correlation`` is between coupons of one metal. At 1, duplicates add no confidence.
    """

    max_probability: float = DEFAULT_RISK
    error_correlation: float = 1.0

    def to_record(self) -> RiskLimitRecord:
        """Return the stored form."""
        return {"limit": self.max_probability, "echo": self.error_correlation}

    @classmethod
    def from_record(cls, record: RiskLimitRecord | None) -> "RiskLimit":
        """Invert `to_record`. None gives the default."""
        return cls(record["limit"], record["echo"]) if record else cls()


@dataclass(frozen=True)
class MaterialVerdict:
    """The outcome of one test.

    Attributes
    ----------
    ratings : each metal's, as "P", or "P/T" where its coupons disagree.
    likely_rating : the worst coupon's. It is the verdict unless there are ``reasons`` for review.
    is_provisional : ``likely_rating`` comes from visible corrosion on an unrated coupon.
    """

    ratings: dict[str, str | None]
    likely_rating: str | None = None
    false_pass_probability: float | None = None
    reasons: list[str] = field(default_factory=list)
    is_provisional: bool = False

    @property
    def verdict(self) -> str:
        return REVIEW if self.reasons or not self.likely_rating else self.likely_rating


def validate_risk(risk: float) -> None:
    """Raise `InputError` unless ``risk`` is above 0 and at most `MAX_RISK`."""
    if not (isinstance(risk, int | float) and 0 < risk <= MAX_RISK):
        raise InputError(
            f"risk: expected a fraction above 0 and up to {MAX_RISK}, as 0.01 for 1%, "
            f"but got {risk!r}"
        )


def decide_verdict(
    coupons: Sequence[CouponRating],
    risk_limit: RiskLimit,
    problems: Sequence[str] = (),
    corrosion_signs: Sequence[str] = (),
) -> MaterialVerdict:
    """Return the verdict on one test.

    Parameters
    ----------
    problems : reasons for review that ``coupons`` do not show, such as an unreadable photo.
    corrosion_signs : descriptions of clear corrosion on unrated coupons.

    >>> clean = [CouponRating(metal, [0.998, 0.001, 0.001]) for metal in ("Cu", "Ag")]
    >>> decide_verdict([*clean, CouponRating("Pb", [0.02, 0.975, 0.005])], RiskLimit()).verdict
    'T'
    >>> decide_verdict(clean, RiskLimit()).reasons
    ['no lead coupon was found']
    """
    decision = _combine_ratings(coupons, risk_limit, problems)
    if not corrosion_signs or decision.likely_rating == RATINGS[-1]:
        return decision
    reasons = list(dict.fromkeys([*corrosion_signs, *decision.reasons]))
    return MaterialVerdict(decision.ratings, RATINGS[-1], None, reasons, is_provisional=True)


def _combine_ratings(
    coupons: Sequence[CouponRating], risk_limit: RiskLimit, problems: Sequence[str]
) -> MaterialVerdict:
    by_metal = {metal: [c for c in coupons if c.metal == metal] for metal in METALS}
    ratings = {metal: "/".join(_list_ratings(group)) or None for metal, group in by_metal.items()}
    if not coupons:
        return MaterialVerdict(ratings, reasons=list(problems) or [NO_COUPONS])
    reasons = [*problems, *_check_coupon_counts(by_metal)]
    if not (present := _list_ratings(coupons)):
        return MaterialVerdict(ratings, reasons=reasons + (_list_warnings(coupons) or [NOT_RATED]))

    worst, false_pass, confidence = present[-1], 0.0, 0.0
    rank, mismatch_rate = RATINGS.index(worst), _PARAMS.duplicate_mismatch_rate
    for group in by_metal.values():
        unconfirmed = [coupon for coupon in group if not coupon.is_confirmed]
        pooled = _pool_probabilities(unconfirmed, risk_limit.error_correlation)
        single = max((coupon.compute_exceedance(worst) for coupon in group), default=0.0)
        false_pass += mismatch_rate * single + (1 - mismatch_rate) * sum(pooled[rank + 1 :])
        if deciding := [c for c in group if c.rating == worst and not c.warning]:
            is_confirmed = any(coupon.is_confirmed for coupon in deciding)
            confidence = max(confidence, 1.0 if is_confirmed else pooled[rank])
    is_uncertain = confidence < _PARAMS.min_verdict_confidence
    for metal, group in by_metal.items():
        confident = [c for c in group if c.confidence >= _PARAMS.min_coupon_confidence]
        is_contested = is_uncertain and _list_ratings(group)[1:][-1:] == [worst]
        is_mixed = len(_list_ratings(confident)) > 1 or is_contested
        if is_mixed and not all(coupon.is_confirmed for coupon in group):
            reasons.append(f"the {METAL_NAMES[metal]} coupons disagree ({ratings[metal]})")

    if worst != RATINGS[-1]:  # an unreliable or unrated coupon cannot be worse than U
        reasons += _list_warnings(coupons)
        unrated = dict.fromkeys(c.metal for c in coupons if not c.rating and not c.warning)
        reasons += [f"a {METAL_NAMES[metal]} coupon has no rating" for metal in unrated]
    if not confidence:
        reasons += _list_warnings([coupon for coupon in coupons if coupon.rating == worst])
    elif is_uncertain:
        reasons.append(f"the confidence in {worst} is only {confidence:.0%}")
    if (false_pass := min(false_pass, 1.0)) > risk_limit.max_probability:
        reasons.append(f"the probability of worse than {worst} is {false_pass:.1%}")
    return MaterialVerdict(ratings, worst, round(false_pass, 4), list(dict.fromkeys(reasons)))


def join_lightings(photos: Sequence[Sequence[CouponRating]]) -> list[CouponRating]:
    """Flatten views of the same coupons. An uncertain view takes the rating of all its views."""
    if len({tuple((c.metal, not c.probabilities) for c in photo) for photo in photos}) > 1:
        return [coupon for photo in photos for coupon in photo]  # they cannot be matched
    joined = []
    for views in zip(*photos, strict=True):
        rating = RATINGS[int(np.argmax(_pool_probabilities(views, 1.0)))]
        for view in views:
            is_uncertain = 0 < view.confidence < _PARAMS.min_coupon_confidence
            joined.append(replace(view, joint_rating=rating) if is_uncertain else view)
    return joined


def _pool_probabilities(coupons: Sequence[CouponRating], error_correlation: float) -> list[float]:
    """Return the probabilities of P, T and U from all views of one metal; zeros if unrated."""
    if not (views := [coupon.probabilities for coupon in coupons if coupon.probabilities]):
        return [0.0] * len(RATINGS)
    logs = np.log(np.maximum(views, 1e-4)).sum(axis=0) / (1 + (len(views) - 1) * error_correlation)
    return list(np.exp(logs - np.logaddexp.reduce(logs)).tolist())


def _list_ratings(coupons: Sequence[CouponRating]) -> list[str]:
    return [rating for rating in RATINGS if any(coupon.rating == rating for coupon in coupons)]


def _list_warnings(coupons: Sequence[CouponRating]) -> list[str]:
    metals: dict[str, dict[str, None]] = {}
    for coupon in coupons:
        if coupon.warning:
            metals.setdefault(coupon.warning, {})[METAL_NAMES[coupon.metal]] = None
    return [f"{', '.join(names)}: {warning}" for warning, names in metals.items()]


def _check_coupon_counts(by_metal: dict[str, list[CouponRating]]) -> list[str]:
    if missing := [METAL_NAMES[metal] for metal, group in by_metal.items() if not group]:
        return [f"no {' or '.join(missing)} coupon was found"]
    is_confirmed = all(coupon.is_confirmed for group in by_metal.values() for coupon in group)
    if is_confirmed or len(set(map(len, by_metal.values()))) == 1:
        return []
    counts = ", ".join(f"{len(group)} {metal}" for metal, group in by_metal.items())
    return [f"a coupon may be missed or misclassified ({counts})"]
