"""Use R from Python. R starts on the first call, in a process of its own, so it can never take Python down."""

from metabostat.r.battery import battery
from metabostat.r.bioconductor import from_summarized_experiment, to_summarized_experiment
from metabostat.r.calls import Script, call, read_rds, run_script, source, write_rds
from metabostat.r.convert import RObject
from metabostat.r.errors import RError, RUnavailableError, RWarning
from metabostat.r.estimators import Classifier, Regressor
from metabostat.r.installation import Diagnosis, doctor
from metabostat.r.packages import available, require, restart, versions
from metabostat.r.session import script_path

__all__ = [
    "Classifier",
    "Diagnosis",
    "RError",
    "RObject",
    "RUnavailableError",
    "RWarning",
    "Regressor",
    "Script",
    "available",
    "battery",
    "call",
    "doctor",
    "from_summarized_experiment",
    "read_rds",
    "require",
    "restart",
    "run_script",
    "script_path",
    "source",
    "to_summarized_experiment",
    "versions",
    "write_rds",
]
