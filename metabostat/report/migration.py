"""Bring an older run record up to date. What its author chose is kept; what was left to a default gets today's."""

import inspect
from collections.abc import Callable
from copy import deepcopy

import metabostat as ms
from metabostat.core.result import series
from metabostat.report.record import Record

_NEW_DEFAULT_MODEL = (
    "The default model has changed since this record was written. Each feature is now tested by one moderated linear "
    "model, and dilution, rare features, batches and repeats are decided by other rules. The run was repeated with "
    "today's defaults, so its p-values and hits, and the tables that rest on them, can differ."
)


def upgraded(record: Record, workflow: Callable) -> tuple[Record, list[str]]:
    """A copy of the record with the arguments that today's calls take, and sentences on what that changed."""
    record, changes = deepcopy(record), []
    if record["format_version"] == 1:
        changes += _from_version_1(record)
    if record["format_version"] <= 2:
        changes = [*_from_version_2(record, workflow), *changes]
    return record, changes


def _from_version_1(record: Record) -> list[str]:
    """Write out what version 1 meant by leaving an argument out: that the step was not taken."""
    settings, read, meant = record["settings"], record["study"].get("read"), []
    if read:
        read["tidy"] = False
    if settings.get("lasso"):
        settings["lasso"]["stop_early"] = False
        meant.append("LassoLogistic(stop_early=False)")
    if record["call"] != "crosscheck" or settings.get("recipe"):  # it prepares nothing unless it is told to
        recipe = settings["recipe"] = settings.get("recipe") or {}
        fields = {"normalisation": recipe.get("normalisation"), "adjust_batch": False, "keep_failed_injections": True}
        fields |= {"keep_below_pool": False, "split_qc_materials": False}
        if record["call"] == "analyse_design" and recipe.get("imputation", "auto") == "auto":
            fields["imputation"] = "knn"
        recipe |= fields
        meant.append(f"Recipe({_typed(fields)})")
    if record["call"] != "crosscheck" and settings.get("subject", "") is None:
        settings["subject"] = False
        meant.append("subject=False")
    return [f"Steps that its version did not take were left out, by {series(meant)}."] if meant else []


def _from_version_2(record: Record, workflow: Callable) -> list[str]:
    settings, recipe = record["settings"], record["settings"].get("recipe") or {}
    changes = [] if record["call"] == "crosscheck" else [_NEW_DEFAULT_MODEL]
    is_published = recipe.get("drift") is False and recipe.get("keep_wild_qcs")
    if recipe.get("min_group_presence") == 0.8 and not is_published:  # the default, which a record wrote down too
        recipe["min_group_presence"] = "auto"
    if settings.get("test") == "guarded-tree":
        settings["test"] = "tree"
        changes.append('test="guarded-tree" no longer exists, so the same routing ran without its guard, as "tree".')
    calls: list[tuple[dict, Callable]] = [
        (settings, workflow),
        (record["study"].get("read") or {}, ms.read),
        (recipe, ms.Recipe),
        (settings.get("lasso") or {}, ms.LassoLogistic),
    ]
    gone = {}
    for arguments, call in calls:
        for name in sorted(arguments.keys() - inspect.signature(call).parameters):
            if (value := arguments.pop(name)) is not None:
                gone[name] = value
    return [*changes, f"These arguments no longer exist, and were left out: {_typed(gone)}."] if gone else changes


def _typed(arguments: dict) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
