"""The options of `Recipe`."""

from metabostat.cli.syntax import Option, number, or_none, switch, whole

_LIMIT, _CHOICE = or_none(number), or_none(str)


def _share(text: str) -> object:
    return text if text == "auto" else _LIMIT(text)


PREPARATION = (
    Option("exclude_samples", "ID", "injections to leave out", gather=list),
    Option("exclude_features", "NAME", "features to leave out", gather=list),
    Option("internal_standard", "NAME", "features that each injection is divided by", gather=list),
    Option("min_qc_presence", "SHARE", "the share of QCs that must have a feature, or none", _LIMIT, default=0.5),
    Option("drift", "WORD", "correct drift and batches on the QCs: auto, yes or no", switch, default="auto"),
    Option("keep_wild_qcs", "", "let wild QC injections shape the drift curves and CVs"),
    Option("max_qc_cv", "SHARE", "the limit of the held-out QC CV, or none", _LIMIT, default=0.2),
    Option("sample_factor", "COLUMN", "a column, such as weight, that each sample is divided by"),
    Option("min_blank_ratio", "RATIO", "how many times its level in the blanks a feature must reach", _LIMIT),
    Option("max_d_ratio", "SHARE", "the limit of the QCs' SD over the samples'", _LIMIT),
    Option("keep_failed_injections", "", "keep samples whose whole signal is far below the others'"),
    Option("keep_below_pool", "WORD", "spare features that the pool dilutes: yes or no", switch, default=True),
    Option("split_qc_materials", "WORD", "judge QCs with different labels apart: yes or no", switch, default=True),
)
RECIPE = (
    *PREPARATION,
    Option(
        "min_group_presence", "SHARE", "the share of one group that must have it; auto; or none", _share, default="auto"
    ),
    Option("normalisation", "NAME", "pqn, total, median, none or auto", _CHOICE, default="auto"),
    Option("transform", "NAME", "log, glog, clr, none, or auto, which logs raw intensities", _CHOICE, default="auto"),
    Option("imputation", "NAME", "half_minimum, knn or auto", default="auto"),
    Option("n_neighbours", "K", "the k of kNN imputation", whole, default=5),
    Option("batch_correction", "NAME", "center, combat or none: batch correction that needs no QCs", _CHOICE),
    Option("adjust_batch", "WORD", "adjust for the batch column: yes or no", switch, default=True),
)
