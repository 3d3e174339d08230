"""The numbers of a design's report agree wherever they stand."""

import re

from metabostat.report.contents.design import design_report
from tests.reports import design


def test_the_p_of_each_tile_is_in_the_verdict_on_its_factor():
    result = design()
    assert (result.summary["p_adjusted"] > result.summary["p"]).all()
    for name, (_, label) in zip(result.summary.index, design_report(result).key_figures, strict=True):
        verdict = next(sentence for sentence in result.headline if f'"{name}"' in sentence)
        assert re.search("adjusted p = .*", label)[0] in verdict
