"""From a study as measured to a matrix that can be modelled.

`prepare` runs once the steps that use only QC and blank injections. `Pipeline` learns the rest
from training rows. The single steps are scikit-learn transformers.
"""

from metabostat.preprocess.annotation import ADDUCTS, annotate
from metabostat.preprocess.auditing import audit
from metabostat.preprocess.findings import Audit
from metabostat.preprocess.impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess.normalise import Normalizer
from metabostat.preprocess.pipeline import Pipeline
from metabostat.preprocess.preparation import prepare
from metabostat.preprocess.prepared import Prepared
from metabostat.preprocess.presence import PresenceFilter
from metabostat.preprocess.recipe import Recipe
from metabostat.preprocess.transform import FeatureScaler, GlogTransformer, LogTransformer

__all__ = [
    "ADDUCTS",
    "Audit",
    "FeatureScaler",
    "GlogTransformer",
    "HalfMinimumImputer",
    "KNNImputer",
    "LogTransformer",
    "Normalizer",
    "Pipeline",
    "Prepared",
    "PresenceFilter",
    "Recipe",
    "annotate",
    "audit",
    "prepare",
]
