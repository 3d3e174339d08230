"""The test of each feature."""

import metabostat as ms
from benchmarks.calibration import settings
from benchmarks.calibration.settings import WIDE, logged
from benchmarks.calibration.tables import ALPHA, Table


def batteries(setting, study):
    """The default, the published routing and Welch's test alone. Raw values are tested as they are, unless the
    spreads differ: their means then truly differ, so all three get logs, as in `compare_methods`."""
    study = study if setting.spread == 1 else logged(study)
    tests = {"default": "auto", "published": "tree", "Welch": "welch"}
    return {name: ms.univariate_tests(study, "group", test=test, **setting.options) for name, test in tests.items()}


def null_battery(setting, seed):
    found = batteries(setting, setting.draw(WIDE, seed)[0])
    star = {name: "*" * (name == "default") for name in found}
    rates = {f"p < 0.05: {name}{star[name]}": (table["p"].dropna() < ALPHA).mean() for name, table in found.items()}
    return rates | {f"any hit: {name}{star[name]}": (table["q"] < ALPHA).any() for name, table in found.items()}


def null_designs(setting, seed):
    table = ms.univariate_tests(logged(setting.draw(WIDE, seed)[0]), "group", **setting.options)
    rates = {"p < 0.05*": (table["p"].dropna() < ALPHA).mean(), "any hit*": (table["q"] < ALPHA).any()}
    return rates | {"p_presence < 0.05*": (table["p_presence"].dropna() < ALPHA).mean()}


TABLES = [
    Table("battery", null_battery, settings.TWO_GROUPS),
    Table("battery-designs", null_designs, settings.OTHER_DESIGNS),
]
