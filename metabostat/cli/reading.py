"""The options of `read`."""

from metabostat.cli.syntax import Option, injections, or_none, switch, whole

_COLUMN = or_none(str, False)

TABLE = Option("path", "TABLE", "the peak table, as its software wrote it", positional=True)
READ = (
    Option("samples", "SHEET", "the sample sheet"),
    Option("features", "SHEET", "feature annotations"),
    Option("format", "NAME", "the format, in place of recognition: table, mzmine, msdial, xcms, w4m, ..."),
    Option("intensity_scale", "SCALE", "raw, log2, log10 or ln; left out, judged from the data"),
    Option("zeros", "WORD", "absent or measured; left out, absent unless the table is centred"),
    Option("qc", "ID", "the pooled QCs: IDs, a pattern such as 'QC*', COLUMN=VALUE, or none", gather=injections),
    Option("blanks", "ID", "the blanks, in the same forms", gather=injections),
    Option("batch", "COLUMN", "the batch column, or none", _COLUMN),
    Option("run_order", "COLUMN", "the injection-order column, or none", _COLUMN),
    Option("header", "ROW", "the row of names, numbered as a spreadsheet shows it", whole),
    Option("start", "CELL", "the first cell of intensities, such as D6, or their range, D6:K90"),
    Option("orientation", "WORD", "samples_in_rows or samples_in_columns"),
    Option("id_column", "COLUMN", "the column that names the samples or features"),
    Option("metadata", "NAME", "columns or rows that hold no intensities", gather=list),
    Option("measured", "NAME", "columns, rows or the quantity that hold intensities", gather=list),
    Option("missing", "TEXT", "further cell texts that mark a gap", gather=list),
    Option("below_limit", "WORD", "gap or keep, for numbers that the file puts below their limit of detection"),
    Option("delimiter", "MARK", "the character between the table's cells, or tab; left out, it is detected"),
    Option("decimal", "MARK", "the decimal mark, '.' or ','"),
    Option("sheet", "NAME", "the worksheet or R object that holds the intensities, by name or position from 0"),
    Option("encoding", "NAME", "the text encoding, if it is not UTF-8, UTF-16 or Windows-1252"),
    Option("tidy", "yes|no", "merge labels that differ in case, and read dates and units", switch, default=True),
)
