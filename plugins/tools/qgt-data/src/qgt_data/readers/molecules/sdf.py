"""SDF and MOL files. RDKit parses each molecule; this finds them, and their lines."""

import re
from collections.abc import Iterator
from typing import Any

from qgt_data.chemistry.molecules import from_rdkit, rdkit
from qgt_data.files.opening import File
from qgt_data.readers.reading import Reading
from qgt_data.readers.records import Reader, Records

_COUNTS_LINE = re.compile(r"[ \d]{12,}V[23]000\s*")
_HEADER_LINES = 3


def _blocks(file: File) -> Iterator[tuple[int, list[str]]]:
    start, block = 1, []
    for number, line in enumerate([*file.stream(), "$$$$"], 1):
        if line.strip() != "$$$$":
            block.append(line)
            continue
        if any(map(str.strip, block)):
            found = (k for k, text in enumerate(block) if _COUNTS_LINE.fullmatch(text))
            counts = next(found, _HEADER_LINES)
            # The header lines may be blank, so they are counted back from the counts line.
            yield start, ["\n"] * (_HEADER_LINES - counts) + block[max(0, counts - _HEADER_LINES) :]
        start, block = number + 1, []


def _is_drawing(molecule: Any, header: str) -> bool:
    """Flat coordinates are real only where the header says 3D."""
    return not molecule.GetConformer().GetPositions()[:, 2].any() and "3D" not in header


def _read(file: File, reading: Reading) -> Records:
    hydrogens = reading.molecule_hydrogens
    records, supplier = Records(conventions={"hydrogens": hydrogens}), rdkit().SDMolSupplier()
    with rdkit("rdBase").BlockLogs():
        for line, block in _blocks(file):
            if sum(text.startswith("M  END") for text in block[_HEADER_LINES:]) > 1:
                file.fail("two molecules follow here with no $$$$ line between them.", line)
            supplier.SetData("".join(block).rstrip() + "\n\n$$$$\n", removeHs=False)
            molecule, place = next(iter(supplier), None), file.place(line)
            name = block[0].strip() or f"{len(records.graphs) + 1} of {file.path}"
            if molecule is None or not molecule.GetNumAtoms():
                problem = f"molecule {name} is empty, damaged or chemically impossible."
                records.add(records.stand_in(name, problem), place, {})
                continue
            placed = not _is_drawing(molecule, block[1])
            graph = from_rdkit(molecule, hydrogens=hydrogens, name=name, positions=placed)
            if placed and graph.n > molecule.GetNumAtoms():
                records.counts["RDKit placed the missing hydrogens of {:,} molecule(s)."] += 1
            values = {key: molecule.GetProp(key).strip() for key in molecule.GetPropNames()}
            records.add(graph, place, values)
    return records


sdf = Reader(_read, (".sdf", ".sd", ".mol"))
