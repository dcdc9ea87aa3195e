"""Give as many claimants as possible a resource of their own."""

from collections.abc import Mapping, Sequence


def assign(choices: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """A maximum matching that favours earlier claimants, and their earlier choices.

    SciPy's matching is as large, but which one it finds may change between versions, and with it
    the suite.
    """
    holders: dict[str, str] = {}

    def claim(claimant: str, tried: set[str]) -> bool:
        free = [resource for resource in choices[claimant] if resource not in holders]
        for resource in free or choices[claimant]:
            if resource in tried:
                continue
            tried.add(resource)
            if resource not in holders or claim(holders[resource], tried):
                holders[resource] = claimant
                return True
        return False

    for claimant in choices:
        claim(claimant, set())
    held = {claimant: resource for resource, claimant in holders.items()}
    return {claimant: held[claimant] for claimant in choices if claimant in held}
