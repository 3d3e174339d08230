from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import metabostat as ms

FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize("name", ["msdial.txt", "w4m/dataMatrix.tsv", "xcms.csv", "summary.mztab", "profiler.csv"])
def test_a_study_survives_an_h5ad_file(tmp_path, name):
    study = ms.read(FILES / name, zeros="measured", blanks=["S1"], batch=False)
    study = study.with_intensities(np.log2(study.intensities + 1), intensity_scale="log2")
    ms.to_anndata(study).write_h5ad(tmp_path / "study.h5ad")
    back = ms.from_anndata(anndata.read_h5ad(tmp_path / "study.h5ad"))
    for part in ("intensities", "samples", "features"):
        pd.testing.assert_frame_equal(
            getattr(back, part), getattr(study, part), check_dtype=False, check_column_type=False
        )
    assert list(back.roles) == list(study.roles)
    assert (back.intensity_scale, back.zeros, back.batch, back.run_order) == ("log2", "measured", None, study.run_order)


def test_a_slice_and_a_sparse_layer():
    study = ms.read(FILES / "msdial.txt")
    data = ms.to_anndata(study)
    data.layers["doubled"] = sparse.csr_matrix(2 * data.X)
    data.X[:] = -1
    part = ms.from_anndata(data[:2], layer="doubled")
    np.testing.assert_array_equal(part.intensities, 2 * study.intensities[:2])
    with pytest.raises(ms.InputError, match='"doubled"'):
        ms.from_anndata(data, layer="tripled")
