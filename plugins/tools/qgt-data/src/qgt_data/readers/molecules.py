"""Molecules with bonds, through RDKit: tables of SMILES, and SDF.

Node labels are atomic numbers and edge labels are bond types.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from qgt_core import Graph
from qgt_data.files import File
from qgt_data.reading import Reading
from qgt_data.records import SKIPPED, Reader, Records, optional_library
from qgt_data.tables import Row, columns_under, find_column, is_identifier, read_rows

MAX_SMILES_LENGTH = 10_000

_SMILES_HEADING = re.compile(r"(\w+[ _.-]?)?smiles?([ _.-]?\(?\w+\)?)?", re.IGNORECASE)
_OTHER_HEADINGS = ("mol", "structure", "smi")
_MOST_TITLE_ROWS = 20


def _graph(chem: Any, molecule: Any, name: str, reading: Reading, *, placed: bool = False) -> Graph:
    if reading.hydrogens == "add":
        molecule = chem.AddHs(molecule, addCoords=placed)
    elif reading.hydrogens == "remove" and molecule.GetNumHeavyAtoms():
        molecule = chem.RemoveAllHs(molecule)
    atoms = [molecule.GetAtomWithIdx(k).GetAtomicNum() for k in range(molecule.GetNumAtoms())]
    bonds = sorted(
        (*sorted((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())), bond.GetBondType().name.lower())
        for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    )
    return Graph.from_canonical(
        len(atoms),
        np.array([bond[:2] for bond in bonds], dtype=np.int64).reshape(-1, 2),
        node_labels=np.array(atoms, dtype=np.int64),
        edge_labels=np.array([bond[2] for bond in bonds], dtype=str),
        positions=molecule.GetConformer().GetPositions() if placed else None,
        name=name,
    )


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
    listing = file.name.lower().endswith(smiles.suffixes)
    header = [str(k + 1) for k in range(max(len(row.cells) for row in rows))]
    if listing and reading.smiles_column is None:
        named = [Row(line, [cells[0], " ".join(cells[1:])]) for line, cells in rows]
        return ["smiles", "name"], "smiles", named
    if reading.smiles_column not in header:
        file.fail(
            f"no column is named {reading.smiles_column or 'smiles'!r}; the first row has "
            f"{', '.join(map(repr, rows[0].cells[:20]))}. Give --smiles-column a heading, or a "
            "number if there is no header."
        )
    header[header.index(reading.smiles_column)] = "smiles"
    return header, "smiles", rows


def _parse_smiles(chem: Any, text: str) -> Any:
    """The molecule, or what is wrong with the text."""
    if not text:
        return "the SMILES is empty."
    if len(text) > MAX_SMILES_LENGTH:
        return f"the SMILES is longer than {MAX_SMILES_LENGTH:,} characters."
    # RDKit would stop at a space or a foreign character, and read what came before.
    whole = re.fullmatch(r"[!-~]+( \|.*\|)?", text) is not None
    if whole and (molecule := chem.MolFromSmiles(text)) is not None:
        return molecule
    unchecked = chem.MolFromSmiles(text, sanitize=False) if whole else None
    problems = () if unchecked is None else chem.DetectChemistryProblems(unchecked)
    cause = f" ({problems[0].Message().strip()})" if problems else ""
    return f"{text[:80]!r} is not a valid SMILES{cause}."


def _read_smiles(file: File, reading: Reading) -> Records:
    chem, records = optional_library("rdkit.Chem", file), Records()
    if not (rows := read_rows(file)):
        return records
    header, heading, rows = _header(file, rows, reading, records)
    records.columns = columns_under(file, header, rows)
    texts = records.columns.pop(heading)
    naming = [name for name in records.columns if is_identifier(name)]
    naming.sort(key=lambda name: "name" not in name.casefold())
    names = records.columns[naming[0]] if naming else texts
    with optional_library("rdkit.rdBase", file).BlockLogs():
        for row, text, name in zip(rows, texts, names, strict=True):
            records.places.append(file.place(row.line))
            if isinstance(molecule := _parse_smiles(chem, text), str):
                records.bad_row(file.place(row.line), molecule, reading)
                records.graphs.append(SKIPPED.replace(name=name or text))
            else:
                records.graphs.append(_graph(chem, molecule, name or text, reading))
    return records


def _looks_like_smiles(file: File, reading: Reading) -> bool:
    top = [line for line in file.head.splitlines() if line.strip(" \t,;")][:_MOST_TITLE_ROWS]
    cells = {cell.strip(" \"'") for line in top for cell in re.split(r"[,;\t|]", line)}
    words = [*cells, *(word for line in top for word in line.split() if not line.startswith("#"))]
    return reading.smiles_column is not None or bool(_smiles_headings(words, reading))


def _sdf_blocks(file: File) -> Iterator[tuple[int, list[str]]]:
    start, block = 1, []
    for number, line in enumerate([*file.stream(), "$$$$"], 1):
        if line.strip() != "$$$$":
            block.append(line)
            continue
        if any(map(str.strip, block)):
            counts = next((k for k, text in enumerate(block) if re.search("V[23]000", text)), 3)
            # The three header lines may be blank, so they are counted back from the counts line.
            yield start, ["\n"] * (3 - counts) + block[max(0, counts - 3) :]
        start, block = number + 1, []


def _read_sdf(file: File, reading: Reading) -> Records:
    chem, records = optional_library("rdkit.Chem", file), Records()
    supplier = chem.SDMolSupplier()
    with optional_library("rdkit.rdBase", file).BlockLogs():
        for line, block in _sdf_blocks(file):
            supplier.SetData("".join(block).rstrip() + "\n\n$$$$\n", removeHs=False)
            molecule, place = next(iter(supplier), None), file.place(line)
            name = block[0].strip() or f"{len(records.graphs) + 1} of {file.path}"
            if sum(text.startswith("M  END") for text in block) > 1:
                file.fail("two molecules follow here with no $$$$ line between them.", line)
            if molecule is None or not molecule.GetNumAtoms():
                problem = f"molecule {name} is empty, damaged or chemically impossible."
                records.bad_row(place, problem, reading)
                records.add(SKIPPED.replace(name=name), place, {})
                continue
            drawing = "2D" in block[1] and not molecule.GetConformer().Is3D()
            values = {key: molecule.GetProp(key).strip() for key in molecule.GetPropNames()}
            records.add(_graph(chem, molecule, name, reading, placed=not drawing), place, values)
    return records


smiles: Reader = Reader(_read_smiles, (".smi", ".smiles"), _looks_like_smiles)
sdf = Reader(_read_sdf, (".sdf", ".sd", ".mol"))
