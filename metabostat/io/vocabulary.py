"""The names that people give to columns, samples and features. Patterns match the plain spelling of a name."""

import re
from collections.abc import Sequence

from metabostat.core.run_columns import BATCH_NAMES, RUN_ORDER_NAMES
from metabostat.core.sheet import name_words, plain

SAMPLE_ID = (
    r"(sample|injection|specimen|assay|file|raw(data)?file|datafile)s?(id|name|no|number|code|identifi(er|cation))?"
)
SUBJECT_ID = r"(subject|patient|participant|animal|mouse|rat|donor|individual|person|plant|pair)s?(id|no|number|code)?"
FEATURE_ID = (
    r"(feature|metabolite|compound|peak|variable|analyte|lipid|molecule|bin|bucket|ion|biochemical)s?"
    r"(id|name|no|number|identifier)?|alignmentid"
)
ROW_NUMBER = r"|id|idx|index|no|nr|row(id|no|number|names?)?|unnamed0|x"
MZ = (
    r"(row|average|avg|mean|med(ian)?|precursor|exp|calc|measured|observed|ion|quant)?"
    r"(mz|masstocharge|moverz|quantmass)(med|meas|quant|value|ratio)?|pepmass"
)
RT = (
    r"(row|average|avg|mean|med(ian)?)?(rt|ret(ention)?time)(med)?"
    r"(in)?(min|mins|minutes|s|sec|secs|seconds)?"
)
MASS = r"(theoretical|calc)?(neutralm?|exact|monoisotopic)?mass(da)?|(calc)?mw|molecularweight"
COMPOUND_NAME = (
    r"(metabolite|compound|chemical|biochemical|analyte|lipid)?name|metabolite(identification)?|biochemical"
    r"|lipid(molec(ule)?|ion|species)"
    r"|rowidentity(mainid)?|compounddbidentitycompoundname|spectraldbmatchescompoundname"
)
TOTALS = r"(grand|row|column)?(total|sum|mean|average|median|stdev|stddev)"
SUMMARY = rf"{TOTALS}|avg|min|max|sd|cv|rsd"

# Names that occur on one axis only, and so also tell which way a table lies.
ONLY_SAMPLES = (
    rf"{BATCH_NAMES}|{RUN_ORDER_NAMES}|{SUBJECT_ID}|sample(type|group|class)|(bio|study|treatment)?group(s|id)?"
    r"|age(years?|yrs?|y|months|weeks|days)?|ageat\w+|sex|gender|bmi|treatment|condition|genotype|phenotype|diagnosis"
    r"|disease|outcome|cohort|diet|dose|time(point)?(h|hr|hours|d|days|weeks)?|day|week|visit|(bio|tech)?rep(licate)?"
)
ONLY_FEATURES = (
    rf"{MZ}|{RT}|mz(min|max)|rt(min|max)|(neutral|exact|monoisotopic)mass|ri|retentionindex|ccs|adduct(type|ion)?s?"
    r"|(chemical|molecular)?formula|smiles|inchi(key)?|(hmdb|kegg|pubchem|chebi|cas|lipidmaps)(id|cid|number|no)?"
    r"|(super|sub)?pathway|npeaks|pcgroup|isotopes?|chemicalshift|ppm"
)
ABOUT_SAMPLES = (
    rf"{ONLY_SAMPLES}|{SAMPLE_ID}|{ROW_NUMBER}|{SUMMARY}|(class|label|type|status|category|factor)(es|s|id|\d)?|y"
    r"|case(control)?|control|target|response|responder|event|stage|grade|severity|smok(er|ing)\w*|race|ethnicity"
    r"|(body|sample|tissue|dry|fresh|wet)?(weight|mass)(kg|g|mg)?|height(cm|m)?|(injection|sample)?vol(ume)?(ul|ml)?"
    r"|dilution(factor)?|osmolality|specificgravity|ph|temp(erature)?|protein(content|conc\w*)|cell(count|number)"
    r"|plate(id|no|number)?|well|vial|position|run(id|day)?|block|site|cent(er|re)|cage|litter|strain|tissue"
    r"|year|month|hours?|date|(is)?qc|(is)?blank|sampling|subset|fasting|survival\w*|followup\w*|barcode|comments?|notes?"
)
ABOUT_FEATURES = (
    rf"{ONLY_FEATURES}|{FEATURE_ID}|{ROW_NUMBER}|{MASS}|{SUMMARY}|{COMPOUND_NAME}|charge|z|(ion)?mode|polarity"
    r"|\w*score|(mass|mz|ppm)(error|diff)\w*|(msi|id|annotation|confidence)level|confidence|reliability|frequency"
    r"|sn|snr|signaltonoise|fill|count|n|(p|q|padj|adjp)(val(ue)?)?|fdr|(log2?)?(fc|fold(change)?)|vip|tstat|anovap?"
    r"|(qc|blank|pool)s?(cv|rsd|mean|median|sd|ratio)|(cv|rsd|mean|median|sd|average|max|min)(qc|blank|pool|of)\w*"
    r"|(mean|median|average|max(imum)?|min(imum)?|total)(area|height|intensity|abundance)|dratio|l?lo[dq]|uloq"
    r"|compid|chemid|(quant)?(ion|mass)|(drift)?time|(ion)?mobility|peakwidth|fwhm|missing\w*|detect\w+|comments?|notes?"
)

UNIT = (
    r"[yY](?:ears?|rs?|o)?|[mM]o(?:nths?)?|[wW](?:eeks?|ks?)?|[dD](?:ays?)?|[hH](?:ours?|rs?)?|mins?|s|sec|%|°C|mmHg|bpm"
    r"|[cm]?m|[kmnpuµμ]?(?:g|[lL]|mol|IU|U|Osm|cal)(?:/(?:[kdmuµμ]?[glL]|mol|m[2²]|d))?|[mnpuµμ]M|lbs?|K[gG]"
)
_BLANK = re.compile(r"(?i)(?<![a-z])((blk|solvent|wash)(?![a-z])|(std|standard)[ _.-]?\d)|blank")

# Single words that make a name a fact about samples, or a statistic of a feature, whatever else it says.
_SAMPLE_FACTS = re.compile(
    r"(age|batch|order|sequence|injection|run|plate|sex|gender|bmi|weight|height|group|class|statu|treatment|dose|time"
    r"|day|year|score|id|index|factor|rate|pressure|count|volume|duration|date|stage|grade|baseline|intake|waist"
    r"|replicate)s?"
)
_CLINICAL = re.compile(
    r"hba|hb|v?ldl|hdl|(hs)?crp|e?gfr|sbp|dbp|bp|insulin|homa|whr|alt|ast|ggt|psa|wbc|rbc|tsh|bnp|ha?emoglobin|albumin"
    r"|ferritin|troponin"
)
_STATISTICS = re.compile(
    r"mean|avg|average|median|sum|total|max|min|sd|std?dev|cv|rsd|ratio|score|count|fold|fc|pval(ue)?|detected|missing"
)
_LIKE_SAMPLE = re.compile(
    r"^(s|p|id)[\W_]?\d+([\W_]|$)|(?<![a-z])(sample|smp|subj|subject|patient|mouse|rat|animal|qc|pool|blank|ctrl|ctl"
    r"|control|case|treated|wt|ko|rep|inj)(?![a-z])|\.(mzml|mzxml|raw|cdf|wiff|d)\b",
    re.IGNORECASE,
)
_LIKE_FEATURE = re.compile(
    r"^(ft|mz|met|metab|metabolite|feat|feature|var|peak|bin|cmpd|compound|unknown|hmdb)[\W_]*\d|^m[\d.]+t\d"
    r"|^x?\d+\.\d{2}|\d:\d|^c\d\d[._]\d|[a-z]{2}(ine|ate|ose|ol|ide|one|yl|phan|acid)\b|\b(acid|urea)\b",
    re.IGNORECASE,
)
_CHEMICAL = re.compile(
    r"[a-z]{2}(ine|ate|ose|ol|ide|one|yl|phane?|acid|[ae]ne|[acdmnortx]in|ehyde|[a-z]ite|[ae]nal|oxal|[az]ole)s?(?![a-z])"
    r"|[a-z]yl[a-z]|uracil|nitrile|flavin|ind(ol|ican)|porph|bili|sugar|^\d+$|^\d+\(\w+\)-|[a-z]\.c?[1-6]\d\.\d\d?(?!\d)"
    r"|hydroxy|amino|keto|phosph|sulf|gluc|oxo|methyl|urea|ammoni|unknown|analyte|lipid|metabolite|^x ?[-.]+ ?\d"
    r"|(?<![a-z])(acid|[cd]?[acgitux][mdt]p|d\d|13c\d*|istd|\dtms|tms|coa)(?![a-z])|^c\d+(?![a-z0-9])|^\d+[a-z']?[-,][a-z\d]|\d[._]\d+[._]\d"
    r"|(?<![a-z])(ala|arg|asn|asp|cit|cys|gln|glu|gly|his|ile|leu|lys|met|orn|phe|pro|ser|tau|thr|trp|tyr|val)(?![a-z])"
    r"|^(l?p[acegis]|lyso[a-z]*|sm|[dhl]?cer|h1|ce|[tdm]a?g|f?fa|hex|cl|nadp?h?|fadh?|fmnh?|[fs]?aicar|sa[mh]|gs(h|sg)|gaba|tmao"
    r"|[as]dma|dopa|pep|[gt]?(c|dc|cdc|udc|lc)a|[fgr]\d+b?p|dhap|dha|epa|na|ca|mg)(?![a-z])",
    re.IGNORECASE,
)
_NOT_CHEMICAL = re.compile(
    r"(?i)(pl|st|d|r|estim|replic|clim)ates?|alcohol|control|protocol|school|(basel|medic|rout|mach|ur)ine|zone|side|site"
)
_FILE_ENDING = re.compile(
    r"(\.(mzml|mzxml|mzdata|raw|cdf|wiff2?|d|abf|lcd|qgd|ibf))?( (filtered )?peak (area|height))?$", re.IGNORECASE
)


def is_named(name: str, pattern: str) -> bool:
    """Whether a name matches, with or without a unit in brackets."""
    if re.fullmatch(pattern, plain(name)):
        return True
    if not name.endswith((")", "]")):
        return False
    bare = re.sub(r"\s*[(\[][^\d]*2?[)\]]$", "", name)
    return bare not in (name, "") and re.fullmatch(pattern, plain(bare)) is not None


def plain_spellings(names: Sequence[str]) -> list[str]:
    """`plain` of many names at once."""
    return re.sub(r"[^\w\0]+", "", "\0".join(names).replace("_", "")).lower().split("\0")[: len(names)]


def mentions_sample_fact(name: str) -> bool:
    """Whether one word of a name is a fact about samples, as in "mother_age" or "ExtractionBatch"."""
    return any(map(_SAMPLE_FACTS.fullmatch, name_words(name)))


def mentions_clinical_test(name: str) -> bool:
    """Whether a name is that of a routine measurement, such as "LDL-C" or "HbA1c"."""
    return any(map(_CLINICAL.fullmatch, [*name_words(name), *re.findall("[a-z]+", name.lower())]))


def mentions_statistic(name: str) -> bool:
    """Whether a name is that of a summary of samples, as in "control_mean"."""
    return any(map(_STATISTICS.fullmatch, name_words(re.sub(r"(?i)\d[ _.]?min", "", name))))


def mentions_id(name: str) -> bool:
    """Whether a name is that of an identifier, as in "studyid" or "DESI_ID", and not of a fatty acid or a lipid."""
    return name.lower().endswith("id") and not re.search(r"(?i)(ac|lip|o|am)id$", name)


def mentions_total(name: str) -> bool:
    """Whether a name is that of a sum of features, as in "Total PC" or "ΣTG"."""
    return re.search(r"(?i)total|(?<![a-z])sum(?![a-z])|[Σ∑]", name) is not None


def names_a_blank(name: str) -> bool:
    """Whether a name is that of a blank, a standard or any data file: "Blank" or "Std_3", but not "in_blank"."""
    if without_ending(name) != name:
        return True
    is_bare = re.fullmatch(r"(?i)((solvent|process|extraction|method)[ _.-]?)?[a-z]+", name) is not None
    return _BLANK.search(name) is not None and (is_bare or re.search(r"\d", name) is not None)


def names_a_compound(name: str) -> bool:
    """Whether a name is a feature's ID, or is built as chemists build names and abbreviations."""
    name = " ".join(word for word in name.replace("_", " ").split() if not _NOT_CHEMICAL.fullmatch(word))
    return like_feature(name) or _CHEMICAL.search(name) is not None


def like_sample(name: str) -> bool:
    """Whether a label resembles S12, QC_3 or run.mzML."""
    return _LIKE_SAMPLE.search(name) is not None


def like_feature(name: str) -> bool:
    """Whether a label resembles M123T45, 181.071, PC 34:1 or alanine."""
    return _LIKE_FEATURE.search(name) is not None


def stem(name: str) -> str:
    """What a series of names has in common: S1 and S23 are both "S0"."""
    return re.sub(r"\d+", "0", name)


def without_ending(name: str) -> str:
    """A sample's name without the folder and ending of its data file."""
    stem = _FILE_ENDING.sub("", name, count=1)
    return re.split(r"[\\/]", stem)[-1] if stem != name else name
