"""The options are the API's arguments."""

import inspect

import pytest

import metabostat as ms
from metabostat.cli.commands import COMMANDS
from metabostat.cli.main import build_parser
from metabostat.cli.syntax import gathered, switch
from metabostat.workflows.panel.result import LockedPanel

CALLS = {
    "compare": ["read", "Recipe", "compare_methods"],
    "design": ["read", "Recipe", "analyse_design", "compare_codings"],
    "fit": ["read", "Recipe", "fit_features"],
    "inspect": ["read", "Recipe", "inspect"],
    "panel": ["read", "Recipe", "build_panel"],
    "predict": ["read", LockedPanel.predict, LockedPanel.evaluate],
    "crosscheck": ["read", "crosscheck"],
    "repeat": ["repeat"],
}


@pytest.mark.parametrize("command", CALLS)
def test_every_argument_is_an_option_and_the_help_has_its_default(command):
    declared = {option.name: option for option in COMMANDS[command].options}
    calls = [getattr(ms, call) if isinstance(call, str) else call for call in CALLS[command]]
    arguments = {name: each for call in calls for name, each in inspect.signature(call).parameters.items()}
    spelled = {*declared, *(["outcome"] if {"time", "event"} <= set(declared) else [])}
    assert set(arguments) - {"study", "recipe", "folder", "self", "new", "_named"} <= spelled
    for name, option in declared.items():
        shown = switch(option.default) if isinstance(option.default, str) else option.default
        assert shown is None or name not in arguments or shown == arguments[name].default, name


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--transform none --max-qc-cv None --drift no", {"transform": None, "max_qc_cv": None, "drift": False}),
        ("--batch none --qc none --blanks B1 B*", {"batch": False, "qc": [], "blanks": ["B1", "B*"]}),
        ("--qc type=pool type=QC", {"qc": {"type": ["pool", "QC"]}}),
        ("--categorical a b --categorical c --ordinal t", {"categorical": ["a", "b", "c"], "ordinal": ["t"]}),
        ("--ordinal a b=even c=low,high", {"ordinal": {"a": None, "b": "even", "c": ["low", "high"]}}),
        (
            "--ordinal d=low:1,high:5 --block-weights d=2",
            {"ordinal": {"d": {"low": 1, "high": 5}}, "block_weights": {"d": 2}},
        ),
        ("", {}),
    ],
)
def test_words_become_the_apis_values(words, expected):
    given = vars(build_parser().parse_args(["design", "peaks.csv", "--out", "out", *words.split()]))
    assert gathered(given, COMMANDS["design"].options) == {"path": "peaks.csv", "out": "out"} | expected
