"""Tables with a column of SMILES, and .smi files."""

import re

from qgt_core import InputError
from qgt_data.chemistry.molecules import from_rdkit, parse_smiles, rdkit
from qgt_data.files.opening import File
from qgt_data.files.tables import Row, columns_under, find_column, is_identifier, read_rows
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records

_SUFFIXES = (".smi", ".smiles", ".cxsmiles", ".ism")
_SMILES_HEADING = re.compile(r"(\w{1,40}[ _.-]?)?smiles?([ _.-]?\(?\w+\)?)?", re.IGNORECASE)
_OTHER_HEADINGS = ("mol", "structure", "smi")
_MOST_TITLE_ROWS = 20
_SMI_LINE = re.compile(r'"?([^\s,;"]*(?: +\|[^|]*\|)?)"?[\s,;]*(.*)')
_WITH_EXTENSION = re.compile(r'^[^\s,;"]+ +\|[^|\s]+\|')


def _smiles_headings(cells: list[str], reading: Reading) -> list[str]:
    exact = find_column(reading.smiles_column or "smiles", cells)
    if exact is not None or reading.smiles_column is not None:
        return [] if exact is None else [exact]
    likely = [cell for cell in cells if _SMILES_HEADING.fullmatch(cell)]
    return likely or [cell for cell in cells if cell.casefold() in _OTHER_HEADINGS]


def _header(
    file: File, rows: list[Row], reading: Reading, records: Records
) -> tuple[list[str], str, list[Row]]:
    """The headings, that of the SMILES, and the rows of data."""
    top = rows[:_MOST_TITLE_ROWS]
    found = [
        (len(row.cells), k) for k, row in enumerate(top) if _smiles_headings(row.cells, reading)
    ]
    if found:
        _, k = max(
            found, key=lambda candidate: (min(candidate[0], len(rows[-1].cells)), candidate[1])
        )
        k = next(first for first, row in enumerate(top) if row.cells == top[k].cells)
        heading, *others = _smiles_headings(top[k].cells, reading)
        if others:
            file.fail(f"choose {heading!r} or {others[0]!r} with --smiles-column.", top[k].line)
        if k:
            records.warn(f"Took what is above the header of {file.place(top[k].line)} as a title.")
        return top[k].cells, heading, rows[k + 1 :]
    header = [str(k + 1) for k in range(max(len(row.cells) for row in rows))]
    if reading.smiles_column not in header:
        file.fail(
            f"no column is named {reading.smiles_column or 'smiles'!r}; the first row has "
            f"{', '.join(map(repr, rows[0].cells[:20]))}. Give --smiles-column a heading, or a "
            "number if there is no header."
        )
    header[header.index(reading.smiles_column)] = "smiles"
    return header, "smiles", rows


def _table(file: File, reading: Reading, records: Records) -> tuple[list[str], str, list[Row]]:
    """A .smi line is a SMILES, perhaps an extension between bars, and a name, which is the rest."""
    lines = [
        _WITH_EXTENSION.sub(r'"\g<0>"', line) if "|" in line else line for line in file.stream()
    ]
    header = ""
    if file.name.lower().endswith(_SUFFIXES):
        rows = [
            Row(line, list(found.groups()))
            for line, text in file.lines()
            if text.strip(",;") and text[0] != "#" and (found := _SMI_LINE.fullmatch(text))
        ]
        top = [cell for row in rows[:1] for cell in re.split(r"[\s,;]+", " ".join(row.cells))]
        headed = _smiles_headings(top[:1], reading) or find_column("smiles", top)
        if reading.smiles_column is None and not headed:
            return ["smiles", "name"], "smiles", rows
        header = lines[rows[0].line - 1] if headed else ""
    rows = read_rows(file, lines, header=header)
    return _header(file, rows, reading, records) if rows else (["smiles"], "smiles", rows)


def _read(file: File, reading: Reading) -> Records:
    hydrogens = reading.molecule_hydrogens
    records = Records(conventions={"hydrogens": hydrogens})
    header, heading, rows = _table(file, reading, records)
    records.columns, records.identifiers = columns_under(file, header, rows), (heading,)
    texts = records.columns[heading]
    naming = [name for name in records.columns if is_identifier(name) and name != heading]
    naming.sort(key=lambda name: "name" not in name.casefold())
    names = records.columns[naming[0]] if naming else texts
    records.places = [file.place(row.line) for row in rows]
    with rdkit("rdBase").BlockLogs():
        for text, name in zip(texts, names, strict=True):
            try:
                graph = from_rdkit(parse_smiles(text), hydrogens=hydrogens, name=name or text)
            except InputError as error:
                graph = records.stand_in(name or text, str(error))
            records.graphs.append(graph)
    return records


def _looks_like_smiles(file: File, reading: Reading) -> bool:
    top = [line for line in file.head.splitlines() if line.strip(" \t,;")][:_MOST_TITLE_ROWS]
    cells = {cell.strip(" \"'") for line in top for cell in re.split(r"[,;\t|]", line)}
    words = [*cells, *(word for line in top for word in line.split() if not line.startswith("#"))]
    return reading.smiles_column is not None or bool(_smiles_headings(words, reading))


smiles = Reader(_read, _SUFFIXES, _looks_like_smiles)
