"""Bring a run record of format version 1 up to date, so that repeating it gives the analysis that it recorded.

Version 1 left to the defaults several things that the defaults now do otherwise. Each gets the argument that
restores it.
"""

from collections.abc import Callable

from metabostat.core.study import Study
from metabostat.report.record import Record
from metabostat.report.wording import series

_RECIPE = {"adjust_batch": False, "keep_failed_injections": True, "keep_below_pool": False, "split_qc_materials": False}
_ARGUMENTS = {"subject": (None, False), "test": ("auto", "guarded-tree")}
_RAW_ABOVE = 100


def upgraded(record: Record) -> tuple[dict, list[str]]:
    """The settings that repeat a record of version 1 today, and sentences on what that took."""
    call, settings, typed = record["call"], dict(record["settings"]), []
    takes_values_as_given = call == "crosscheck"  # it prepares nothing and looks for no repeats unless it is told to
    if settings.get("recipe") or not takes_values_as_given:
        recipe = settings.get("recipe") or {}
        restoring = _recipe_fields(recipe, is_design=call == "analyse_design")
        settings["recipe"] = recipe | restoring
        typed.append(f"Recipe({_typed(restoring)})")
    if settings.get("lasso"):
        settings["lasso"] = settings["lasso"] | {"stop_early": False}
        typed.append("LassoLogistic(stop_early=False)")
    for name, (before, now) in _ARGUMENTS.items():
        if name in settings and settings[name] == before and not takes_values_as_given:
            settings[name] = now
            typed.append(_typed({name: now}))
    changes = [f"The record is older than today's defaults, so it was repeated with {series(typed)}."] if typed else []
    if call == "analyse_design":
        changes.append("Its p-values are those of today's tests, which use each effect's own error stratum.")
    return settings, changes


def _recipe_fields(recipe: dict, *, is_design: bool) -> dict:
    fields: dict = {}
    if recipe.get("normalisation") is None:
        fields["normalisation"] = None
    if is_design and recipe.get("imputation", "auto") == "auto":
        fields["imputation"] = "knn"
    return fields | _RECIPE


def read_as_before(read: Callable[[dict], Study], recorded: dict) -> Study:
    """The study as version 1 loaded it: with its labels as they were typed, and raw only if a value was above 100.

    `read` loads it with the `recorded` arguments of `ms.read` and those that it is given.
    """
    scale = recorded.get("intensity_scale")
    study = read({"tidy": False, "intensity_scale": scale or "unknown"})
    if scale is None and study.intensities.max(axis=None) > _RAW_ABOVE:
        return read({"tidy": False, "intensity_scale": "raw"})
    return study


def _typed(arguments: dict) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
