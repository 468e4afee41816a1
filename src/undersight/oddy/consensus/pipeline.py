"""``merge_ratings``: from experts' tables to one rating per coupon, with their agreement."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from undersight.core.errors import InputError
from undersight.core.result import Result, Row
from undersight.core.text import format_count, pluralize
from undersight.core.version import VERSION
from undersight.io.names import make_natural_sort_key
from undersight.io.storage.serialization import write_csv
from undersight.oddy.consensus.agreement import (
    compute_krippendorff_alpha,
    compute_pairwise_agreement,
)
from undersight.oddy.consensus.tables import ExpertResponses, read_responses
from undersight.oddy.consensus.votes import INCONCLUSIVE, RATED, TIE, UNRATED, Vote, combine_votes
from undersight.oddy.coupons import METALS, RATINGS, REVIEW, StrPath

_MIN_RELIABLE_ALPHA = 0.667  # Krippendorff's limit for tentative conclusions
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")


class AgreementDetails(TypedDict):
    """The coupons by outcome, and the experts' agreement on them."""

    rated: int
    ties: int
    inconclusive: int
    unrated: int
    pairs_agreeing: float | None
    alpha: float | None
    alpha_nominal: float | None


def merge_ratings(sheets: StrPath | Sequence[StrPath]) -> Result:
    """Give each coupon the mode of the experts' ratings, as Long et al. (2022) do.

    Parameters
    ----------
    sheets : CSV files or workbooks, or a directory of them, with the columns photo, Cu, Ag and Pb.
        Either each is one expert's, or a column named expert identifies the expert of each row.

    Returns
    -------
    A result whose ``details`` has the counts of ``ties``, ``inconclusive`` and ``unrated``
    coupons, and Krippendorff's ordinal ``alpha`` and ``alpha_nominal``. ``tables["Photos"]`` has
    each coupon's outcome. Saved, it includes ``ratings.csv``, where an undecided coupon is blank.

    Raises
    ------
    InputError : a table is invalid, an expert's rows conflict, or no photo has two experts.
    """
    paths = _list_table_files([sheets] if isinstance(sheets, str | os.PathLike) else sheets)
    responses = read_responses(paths)
    votes = {
        photo: {
            metal: Vote.from_responses(
                row[metal] for row in responses.by_photo[photo].values() if metal in row
            )
            for metal in METALS
        }
        for photo in sorted(responses.by_photo, key=make_natural_sort_key)
    }
    all_votes = [vote for coupons in votes.values() for vote in coupons.values()]
    by_metal = {m: _measure_agreement([coupons[m] for coupons in votes.values()]) for m in METALS}
    overall = by_metal["all"] = _measure_agreement(all_votes)
    rows = [_build_photo_row(photo, coupons) for photo, coupons in votes.items()]
    verdict_counts = Counter(row["verdict"] for row in rows)

    alpha, warnings = overall["alpha"], responses.warnings
    if alpha is not None and alpha < _MIN_RELIABLE_ALPHA:
        warnings.append(
            f"The experts agree poorly: alpha is {alpha:.3f}, and below {_MIN_RELIABLE_ALPHA} "
            "ratings are considered unreliable. So is a model that is fitted to them."
        )
    if single_count := Counter(len(vote.responses) for vote in all_votes)[1]:
        coupons, verb = format_count(single_count, "coupon"), pluralize(single_count, "has", "have")
        warnings.append(f"{coupons} {verb} the rating of one expert alone.")
    tables: dict[str, list[Row]] = {
        "Agreement": [{"metal": metal, **agreement} for metal, agreement in by_metal.items()],
        "Photos by verdict": [{name: verdict_counts[name] for name in (*RATINGS, REVIEW)}],
        "Experts against the others": _build_expert_rows(responses),
        "Coupons to settle": _build_undecided_rows(votes),
        "Photos": [
            {"photo": row["photo"]}
            | {metal: row[f"{metal} outcome"] for metal in METALS}
            | {"verdict": row["verdict"]}
            for row in rows
        ],
    }
    return Result(
        source=paths[0].name if len(paths) == 1 else f"{len(paths)} sheets",
        verdict="merged",
        job="consensus",
        headline=f"{overall['rated']:,} coupons rated on {len(rows):,} photos; "
        f"{overall['ties']:,} tied and {overall['inconclusive']:,} inconclusive"
        + ("" if alpha is None else f"; Krippendorff's alpha {alpha:.2f}"),
        details={"photos": len(rows), **overall},
        tables={title: table for title, table in tables.items() if table},
        files={"ratings.csv": partial(write_csv, rows=rows)},
        warnings=warnings,
        settings={"version": VERSION, "inputs": list(map(str, paths))},
    )


def _list_table_files(paths: Sequence[StrPath]) -> list[Path]:
    """Expand directories, and remove duplicates so that no expert votes twice."""
    files = []
    for path in (Path(path).expanduser() for path in paths):
        entries = sorted(path.glob("[!.~]*")) if path.is_dir() else []
        tables = [entry for entry in entries if entry.suffix.lower() in _TABLE_SUFFIXES]
        if path.is_dir() and not tables:
            raise InputError(f"sheets: the directory {path} contains no CSV file or workbook")
        files += tables or [path]
    return list({file.resolve(): file for file in files}.values())


def _measure_agreement(votes: list[Vote]) -> AgreementDetails:
    """A split response such as T/U has no position on the scale, so the measures exclude it."""
    kinds = Counter(vote.kind for vote in votes)
    counts = np.array([[vote.responses.count(rating) for rating in RATINGS] for vote in votes])
    return {
        "rated": kinds[RATED],
        "ties": kinds[TIE],
        "inconclusive": kinds[INCONCLUSIVE],
        "unrated": kinds[UNRATED],
        "pairs_agreeing": compute_pairwise_agreement(counts),
        "alpha": compute_krippendorff_alpha(counts, ordinal=True),
        "alpha_nominal": compute_krippendorff_alpha(counts, ordinal=False),
    }


def _build_photo_row(photo: str, coupons: dict[str, Vote]) -> Row:
    row: Row = {"photo": photo} | {metal: coupons[metal].rating for metal in METALS}
    row["verdict"] = combine_votes(coupons.values())
    for metal, vote in coupons.items():
        row[f"{metal} outcome"] = vote.outcome
        row[f"{metal} share"] = vote.mode_fraction and round(vote.mode_fraction, 2)
        row[f"{metal} answers"] = " ".join(vote.responses)
    return row


def _build_undecided_rows(votes: dict[str, dict[str, Vote]]) -> list[Row]:
    return [
        {"photo": photo, "metal": metal, "answers": " ".join(vote.responses)}
        | {"outcome": f"{vote.rating}, but half say worse" if vote.rating else vote.outcome}
        for photo, coupons in votes.items()
        for metal, vote in coupons.items()
        if vote.responses and len(vote.possible_ratings) > 1
    ]


def _build_expert_rows(responses: ExpertResponses) -> list[Row]:
    """Compare each expert's ratings with the other experts' ratings of the same coupons."""
    sign_counts: dict[str, Counter[int]] = defaultdict(Counter)
    for by_expert in responses.by_photo.values() if responses.has_expert_names else ():
        for metal in METALS:
            ranks = {
                name: RATINGS.index(row[metal])
                for name, row in by_expert.items()
                if row.get(metal) in RATINGS
            }
            rank_counts = Counter(ranks.values())
            for name, rank in ranks.items():
                for other_rank, count in (rank_counts - Counter([rank])).items():
                    sign_counts[name][int(np.sign(rank - other_rank))] += count
    return [
        {"expert": name, "pairs": sign_counts[name].total()}
        | {
            f"{column}_percent": 100 * sign_counts[name][sign] / sign_counts[name].total()
            for column, sign in (("same", 0), ("kinder", -1), ("harsher", 1))
        }
        for name in sorted(sign_counts, key=make_natural_sort_key)
    ]
