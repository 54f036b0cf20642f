"""Whom an effect is for. sql/weights/tilting.sql has each estimand's formula."""

from typing import NamedTuple

ESTIMANDS = ("ATT", "ATE", "ATU", "ATO", "ATM")
MAIN_ESTIMANDS = ("ATT", "ATE", "ATU")
NO_FOCAL_ARM = -1
# With in_trial, the checks also compare the rows outside with the trial, as if they were a treated arm and its control.
TRIAL_POPULATION = -2
TRIAL_LABELS = ("outside the trial", "in the trial")


class Population(NamedTuple):
    id: int
    estimand: str
    focal: int  # the arm whose rows are the population


def populations(arms: int) -> list[Population]:
    """The ATT has one for each treated arm."""
    focal_arms = {"ATT": range(1, arms), "ATU": [0]}
    listed = [(name, focal) for name in ESTIMANDS for focal in focal_arms.get(name, [NO_FOCAL_ARM])]
    return [Population(k, *entry) for k, entry in enumerate(listed)]
