"""A test on paired counts."""

from collections.abc import Sequence

import numpy as np


def sign_flip_p(differences: Sequence[int]) -> float | None:
    """The exact two-sided p-value that each difference is as likely to have either sign."""
    if not differences:
        return None
    chances = np.ones(1)  # of each total of the sizes that are given a plus sign
    for size in filter(None, map(abs, differences)):
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    sums = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(1.0, float(chances[np.abs(sums) >= abs(sum(differences))].sum()))
