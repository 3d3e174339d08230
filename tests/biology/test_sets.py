"""Reading sets, and finding their members among the features."""

import pandas as pd
import pytest

from metabostat import InputError
from metabostat.biology.lipids import read_lipid
from metabostat.biology.sets import match_sets

FEATURES = pd.DataFrame(
    [
        ("D-Glucose", "HMDB00122", "C00031", 5793, "CHEBI:4167", "WQZGKKKJIJFFOK-GASJEMHNSA-N"),
        ("Citric acid [M-H]-", "HMDB0000094", "C00158", 311, "CHEBI:30769", None),
        ("L-Alanine", None, None, None, "CHEBI:16977|CHEBI:16449", None),
        ("PC(16:0/18:1)", None, None, None, None, None),
        ("α-Ketoglutarate*", None, None, None, None, None),
        ("Leucine/Isoleucine", None, None, None, None, None),
    ],
    ["glc", "cit", "ala", "pc", "akg", "leu"],
    ["name", "HMDB", "KEGG ID", "PubChem CID", "database_identifier", "InChIKey"],
)


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        *[(each, ["glc"]) for each in ("glc", "GLUCOSE", "d-glucose", "HMDB0000122", "hmdb00122", "cpd:C00031")],
        *[(each, ["glc"]) for each in ("CID 5793", 5793, 5793.0, "chebi:4167", "WQZGKKKJIJFFOK-UHFFFAOYSA-N")],
        *[(each, ["cit"]) for each in ("citrate", "HMDB00094", "C00158")],
        *[(each, ["ala"]) for each in ("Alanine", "CHEBI:16449")],
        *[(each, ["pc"]) for each in ("PC 18:1_16:0", "PC 34:1", "PC aa C34:1")],
        ("alpha-ketoglutaric acid", ["akg"]),
        ("L-Isoleucine", ["leu"]),
        *[(each, []) for each in ("D-Alanine", "WQZGKKKJIJFFOK-SVZMEOIVSA-N", "PC O-34:1", "HMDB0001220", "CID:4167")],
    ],
)
def test_a_member_is_found_under_any_spelling_and_no_other(member, expected):
    assert next(iter(match_sets({"set": [member, "cit"]}, FEATURES).members["set"].values())) == expected


def test_bare_numbers_are_read_in_one_way():
    matched = match_sets({"set": [4167, 30769, 311]}, FEATURES)
    assert matched.members["set"] == {"4167": ["glc"], "30769": ["cit"], "311": []}
    assert "ChEBI" in matched.notes[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(each, "PC 34:1") for each in ("PC34:1", "PC.34.1.", "1-palmitoyl-2-oleoyl-GPC (16:0/18:1)", "PC aa C34:1")],
        *[(each, "PE O-34:2") for each in ("PE(P-34:1)", "PE O-16:1_18:1", "PE(16:0p/18:1)")],
        *[(each, "LPC 18:0") for each in ("lysoPC a C18:0", "PC(18:0/0:0)", "1-stearoyl-GPC (18:0)")],
        *[(each, "TG 52:2") for each in ("TAG52:2-FA16:0", "TG 52:2|TG 16:0_18:1_18:1", "TAG52.2.FA18.1")],
        *[(each, "Cer 34:1;O2") for each in ("Cer(d18:1/16:0)", "Cer 18:1;O2/16:0", "Cer 18:1;2O/16:0")],
        ("PC(18:2(9Z,12Z)/16:0)", "PC 34:2"),
        *[(each, "TG 50:1") for each in ("TG(16:0_34:1)", "TG 50:1 [-16:0]")],
        ("Hex3Cer(d18:1_22:0)", "Hex3Cer 40:1;O2"),
        ("Cer(t18:0/16:0)", "Cer 34:0;O3"),
        ("FA 20:4;O2", "FA 20:4;O2"),
        *[(each, None) for each in ("M123T45", "citrate", "12:30", "PC1", "181.07@3.5", "C18:1", "XY 34:1")],
    ],
)
def test_lipid_names(name, expected):
    lipid = read_lipid(name)
    assert (lipid and lipid.species) == expected


def test_lipids_that_cannot_be_read_are_listed():
    names = ["PC 34:1", "PC(16:0/0:0)", "PC P-34:1", "PC ae C36:2", "CE(18:1)", "XY 34:1"]
    matched = match_sets("lipid class", pd.DataFrame(index=names))
    classes = {name: list(members) for name, members in matched.members.items()}
    assert classes == {"PC": names[:1], "LPC": names[1:2], "PC O-": names[2:4], "CE": names[4:5]}
    assert '"XY 34:1"' in matched.notes[0]


def test_columns_and_lipid_classes():
    features = FEATURES.assign(pathway=["Glycolysis; TCA", "TCA", "Glycine, serine and others", None, "", ["TCA"]])
    found = {name: list(members) for name, members in match_sets("pathway", features).members.items()}
    assert found == {"Glycolysis": ["glc"], "TCA": ["glc", "cit", "leu"], "Glycine, serine and others": ["ala"]}
    assert match_sets(features["pathway"], features).members == match_sets("pathway", features).members
    assert match_sets("lipid_class", features).members == {"PC": {"pc": ["pc"]}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gmt(tmp_path, encoding):
    text = "My sets\t\t\t\r\n"
    text += '# a comment\r\nTCA, upper\t\tcitrate\t"α-ketoglutarate"\t\t\r\n\r\nrest\tna\t2,3-diol; other\t C00031 \r\n'
    (path := tmp_path / "sets.gmt").write_bytes(text.encode(encoding))
    assert match_sets(path, FEATURES).members == {
        "TCA, upper": {"citrate": ["cit"], "α-ketoglutarate": ["akg"]},
        "rest": {"2,3-diol; other": [], "C00031": ["glc"]},
    }


def test_a_gmt_without_descriptions_is_noticed(tmp_path):
    (path := tmp_path / "sets.gmt").write_text("TCA\tcitrate\tglucose\n")
    assert '"citrate"' in match_sets(path, FEATURES).notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b,citrate\n", "line 1.*tabs"), ("a\t\tcitrate\na\t\tglucose\n", "line 2.*also called"), ("", "no set")],
)
def test_bad_gmt_files(tmp_path, text, message):
    (path := tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(InputError, match=message):
        match_sets(path, FEATURES)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ("pathway", "neither a file nor a column"),
        ({"a": "citrate"}, "must be a list"),
        ({"a": ["urea"]}, "No member of any set matches"),
        ({}, "no set"),
        (["citrate"], "got list"),
    ],
)
def test_bad_sets(sets, message):
    with pytest.raises(InputError, match=message):
        match_sets(sets, FEATURES)
