"""A comparison's arguments as plain data, for its run record."""

from typing import Any

import numpy as np
import pandas as pd

from metabostat.arms.builtin import Arms, by_name
from metabostat.core.errors import listed
from metabostat.core.outcome import Outcome
from metabostat.workflows.compare.setup import Question


def arms_as_text(arms: Arms | None) -> dict[str, str]:
    """Each arm's built-in name, or the repr of the user's estimator."""
    return {name: str(given) for name, given in by_name(arms).items()}


def source_as_text(compounds: object) -> str | None:
    if isinstance(compounds, pd.DataFrame):
        return "a table"
    return None if compounds is None else str(compounds)


def contrast(question: Question, outcome: Outcome) -> dict[str, Any]:
    """The reference and the case that were used; a pool as it was given."""
    if outcome.groups is None:
        return {"reference": None, "case": None}
    used = {
        "reference": outcome.groups.reference,
        "case": outcome.groups.case if len(outcome.groups.levels) == 2 else None,
    }
    given = {"reference": question.reference, "case": question.case}
    return used | {
        name: sorted(map(str, each)) for name, each in given.items() if np.iterable(each) and not isinstance(each, str)
    }


def obstacles(arms: Arms | None, extra_arms: Arms | None) -> tuple[str, ...]:
    """Why a record cannot repeat a run with these arms, if it cannot."""
    own = [name for name, given in (by_name(arms) | by_name(extra_arms)).items() if not isinstance(given, str)]
    if not own:
        return ()
    return (f"The arms {listed(own)} are your own estimators, which a record cannot hold. Keep your script.",)
