"""The consensus of the experts' responses on a coupon, and the resulting verdict on a photo."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from undersight.oddy.consensus.tables import UNCLEAR
from undersight.oddy.coupons import RATINGS, REVIEW

RATED, TIE, INCONCLUSIVE, UNRATED = "rated", "tie", "inconclusive", "unrated"


@dataclass(frozen=True)
class Vote:
    """The mode of one coupon's responses. A response such as T/U is a separate candidate.

    Attributes
    ----------
    modes : one rating, or the ratings that tie.
    possible_ratings : those that the responses do not exclude.
    mode_fraction : of the responses.

    >>> vote = Vote.from_responses(["P", "T", "T", "P", "T/U"])
    >>> vote.kind, vote.modes, Vote.from_responses("PTU").kind, Vote.from_responses("TTU").rating
    ('tie', ('P', 'T'), 'inconclusive', 'T')
    """

    responses: tuple[str, ...]
    kind: str
    modes: tuple[str, ...]
    possible_ratings: tuple[str, ...]
    mode_fraction: float | None

    @classmethod
    def from_responses(cls, responses: Iterable[str]) -> "Vote":
        """Count ``responses``, which come from `parse_rating_cell`."""
        responses = tuple(sorted(responses, key=lambda text: _list_ratings([text])[::-1]))
        if not responses:
            return cls(responses, UNRATED, (), RATINGS, None)
        counts = Counter(responses)
        max_count = max(counts.values())
        most_frequent = [response for response, count in counts.items() if count == max_count]
        modes, fraction = _list_ratings(most_frequent), max_count / len(responses)
        if max_count == 1 < len(responses) or UNCLEAR in most_frequent:
            return cls(responses, INCONCLUSIVE, (), modes, fraction)
        # P, P, T, U has the mode P, although half of the experts would not pass the coupon.
        median = _list_ratings([responses[len(responses) // 2]])[-1]
        possible = _list_ratings([*modes, max(median, modes[-1], key=RATINGS.index)])
        return cls(responses, TIE if modes[1:] else RATED, modes, possible, fraction)

    @property
    def rating(self) -> str | None:
        return self.modes[0] if self.kind == RATED else None

    @property
    def outcome(self) -> str:
        """The rating, or the reason why there is none."""
        return self.rating or (f"tie: {' + '.join(self.modes)}" if self.modes else self.kind)


def combine_votes(votes: Collection[Vote]) -> str:
    """Return the worst coupon's rating; or review, if an undecided coupon could change it.

    >>> tie, clean, corroded = map(Vote.from_responses, ("PPTT", "PPP", "UUT"))
    >>> combine_votes([tie, clean]), combine_votes([tie, corroded])
    ('review', 'U')
    """
    best_case, worst_case = (
        max((vote.possible_ratings[end] for vote in votes), key=RATINGS.index) for end in (0, -1)
    )
    return best_case if best_case == worst_case else REVIEW


def _list_ratings(responses: Collection[str]) -> tuple[str, ...]:
    """Return the ratings that any of ``responses`` allows, from best to worst."""
    return tuple(r for r in RATINGS if any(r in text or text == UNCLEAR for text in responses))
