"""From a study as measured to a matrix that can be modelled.

`prepare` runs once the steps that use only QC and blank injections. `FoldPreprocessor` learns the rest
from training rows. The single steps are scikit-learn transformers.
"""

from metabostat.preprocess._annotate import ADDUCTS, annotate
from metabostat.preprocess._audit import Audit, audit, audit_sheet
from metabostat.preprocess._fold import FoldPreprocessor
from metabostat.preprocess._impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess._ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess._normalise import Normalizer
from metabostat.preprocess._prepare import Prepared, prepare
from metabostat.preprocess._presence import PresenceFilter, presence_in_best_group
from metabostat.preprocess._recipe import Recipe
from metabostat.preprocess._transform import FeatureScaler, GlogTransformer, LogTransformer

__all__ = [
    "ADDUCTS",
    "Audit",
    "FeatureScaler",
    "FoldPreprocessor",
    "GlogTransformer",
    "HalfMinimumImputer",
    "KNNImputer",
    "LogTransformer",
    "Normalizer",
    "Prepared",
    "PresenceFilter",
    "Recipe",
    "annotate",
    "audit",
    "audit_sheet",
    "join_ledgers",
    "ledger_rows",
    "prepare",
    "presence_in_best_group",
    "require_features",
]
