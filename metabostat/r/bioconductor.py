"""A Study to and from Bioconductor's SummarizedExperiment."""

from metabostat.core.study import Study, require_study
from metabostat.r.calls import call_script
from metabostat.r.convert import RObject
from metabostat.r.packages import require


def to_summarized_experiment(study: Study) -> RObject:
    """Make a SummarizedExperiment, with features in rows and absent values as NA. It needs that R package.

    Returns:
        The R object, for `call` or `write_rds`. Its `metadata()$metabostat` has the roles, scale, batch and run order.

    Examples:
        >>> import metabostat as ms
        >>> experiment = ms.r.to_summarized_experiment(ms.datasets.simulate_study())  # doctest: +SKIP
    """
    require_study(study)
    require("SummarizedExperiment")
    return call_script("bioconductor.R", "to_experiment", study)


def from_summarized_experiment(experiment: RObject, assay: str | int = 1) -> Study:
    """Make a Study of one assay, by name or by its number from 1. For a file, `ms.read` needs no R.

    Returns:
        The study, with the plain columns of `colData` and `rowData` as its sheets.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.r.from_summarized_experiment(ms.r.read_rds("experiment.rds"))  # doctest: +SKIP
    """
    require("SummarizedExperiment")
    found = call_script("bioconductor.R", "from_experiment", experiment, assay)
    return found if isinstance(found, Study) else Study(**found)
