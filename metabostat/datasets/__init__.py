"""Simulated studies whose truth is known."""

from metabostat.datasets.cohort import simulate_cohort
from metabostat.datasets.designed import simulate_design
from metabostat.datasets.ions import simulate_ions
from metabostat.datasets.two_groups import simulate_study
from metabostat.datasets.visits import simulate_visits

__all__ = ["simulate_cohort", "simulate_design", "simulate_ions", "simulate_study", "simulate_visits"]
