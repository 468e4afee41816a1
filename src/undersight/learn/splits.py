"""Split examples so that no specimen is in two parts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from undersight.core.errors import InputError


def split_groups(
    groups: Sequence[Hashable],
    fractions: Sequence[float],
    seed: int,
    strata: Sequence[Hashable] | None = None,
) -> list[list[int]]:
    """Split examples into parts without dividing a group.

    Parameters
    ----------
    groups : each example's group.
    fractions : the relative size of each part. A part is empty only if its fraction is 0 or there
        are fewer groups than parts.
    seed : the random seed.
    strata : each example's stratum, such as its class. Every stratum is split in ``fractions``,
        and the first part gets a group of each.

    Returns
    -------
    The sorted example indices of each part.

    Raises
    ------
    InputError : ``fractions`` is negative or all zero, or ``strata`` has the wrong length.

    Examples
    --------
    >>> split_groups("aabbccdd", (0.75, 0.25), seed=0)
    [[0, 1, 2, 3, 4, 5], [6, 7]]
    """
    if not len(fractions) or min(fractions) < 0 or not sum(fractions) > 0:
        raise InputError(f"fractions: expected 0 or more, not all 0, but got {fractions}")
    if strata is not None and len(strata) != len(groups):
        raise InputError(f"strata: expected {len(groups)}, one per example, but got {len(strata)}")
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    example_strata = [None] * len(groups) if strata is None else strata
    frequency = Counter(example_strata)
    by_stratum: dict[Hashable, list[list[int]]] = defaultdict(list)
    group_members = list(members.values())
    for group_index in np.random.default_rng(seed).permutation(len(group_members)):
        rarest = min(
            (example_strata[index] for index in group_members[group_index]),
            key=frequency.__getitem__,
        )
        by_stratum[rarest].append(group_members[group_index])

    target_fractions = np.divide(fractions, sum(fractions))
    parts: list[list[list[int]]] = [[] for _ in fractions]
    for stratum in by_stratum.values():
        deficits = target_fractions * sum(map(len, stratum))
        for position, indices in enumerate(stratum):
            part = int(np.argmax(deficits if position else target_fractions > 0))
            parts[part].append(indices)
            deficits[part] -= len(indices)
    for part_groups, fraction in zip(parts, target_fractions, strict=True):
        if fraction and not part_groups and len(largest_part := max(parts, key=len)) > 1:
            # A stratum's first group stays, unless every group is one.
            first_groups = {id(stratum[0]) for stratum in by_stratum.values()}
            moved_group = min(
                largest_part, key=lambda indices: (id(indices) in first_groups, len(indices))
            )
            largest_part.remove(moved_group)
            part_groups.append(moved_group)
    return [sorted(index for indices in part_groups for index in indices) for part_groups in parts]
