"""Bring a run record of format version 1 up to date, so that repeating it gives the analysis that it recorded.

Version 1 left to the defaults several things that the defaults now do otherwise. Each gets the argument that
restores it.
"""

from typing import Any

from metabostat.core.study import Study

_RECIPE = {"adjust_batch": False, "keep_failed_injections": True, "keep_below_pool": False, "split_qc_materials": False}
_RAW_ABOVE = 100


def upgraded(record: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings that repeat a record of version 1 today, and the arguments that this took, as they are typed."""
    settings, typed = dict(record["settings"]), []
    if "recipe" in settings:
        recipe = settings["recipe"] or {}
        restoring: dict[str, Any] = {"normalisation": None} if recipe.get("normalisation") is None else {}
        if record["call"] == "analyse_design" and recipe.get("imputation", "auto") == "auto":
            restoring["imputation"] = "knn"
        restoring |= _RECIPE
        settings["recipe"] = recipe | restoring
        typed.append(f"Recipe({_typed(restoring)})")
    if settings.get("lasso"):
        settings["lasso"] = settings["lasso"] | {"stop_early": False}
        typed.append("LassoLogistic(stop_early=False)")
    for name, (before, now) in {"subject": (None, False), "test": ("auto", "guarded-tree")}.items():
        if name in settings and settings[name] == before:
            settings[name] = now
            typed.append(_typed({name: now}))
    return settings, typed


def old_scale(study: Study, record: dict[str, Any]) -> str:
    """The intensity scale that version 1 took this table to have."""
    if declared := record["study"]["read"].get("intensity_scale"):
        return str(declared)
    return "raw" if study.intensities.max(axis=None) > _RAW_ABOVE else "unknown"


def _typed(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
