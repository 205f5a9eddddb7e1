"""Where an edge list's data starts, and what each of its columns means."""

import itertools
import re
from collections.abc import Iterable, Sequence

from qgt_data.files.cells import is_number
from qgt_data.files.opening import File
from qgt_data.files.tables import Row
from qgt_data.readers.records import Records

SUFFIXES = (".edges", ".edgelist", ".el", ".ncol")
"""Files that are edge lists by their name, and so have no titles."""

ROLES = {
    "source": r"(source|src|from|start)(_?node)?(_?id)?|(node|vertex|id)_?[1ai]",
    "target": r"(target|dst|dest|destination|to|end)(_?node)?(_?id)?|(node|vertex|id)_?[2bj]",
    "weight": r"w|(edge_?)?weights?|couplings?|value|strength",
    "label": r"(edge_?|bond_?)?(label|type)",
    "graph": r"graph_?(id|name)?",
}
_MOST_TITLE_ROWS = 10


def roles_of(cells: Sequence[str]) -> list[str]:
    """What each heading means, or the heading itself. Of two for a role, the plainer has it."""
    plain, roles = [cell.casefold().replace(" ", "_") for cell in cells], list(cells)
    for role, names in ROLES.items():
        fitting = [k for k, word in enumerate(plain) if re.fullmatch(names, word)]
        if fitting and sum(plain[k] == role for k in fitting) < 2:
            roles[min(fitting, key=lambda k: plain[k] != role)] = role
    return roles


def _with_own_ends(row: Row) -> list[str]:
    """The roles of a header such as weight,u,v: it names a role, and has two other columns."""
    roles = roles_of(row.cells)
    others = [k for k, role in enumerate(roles) if role and role not in ROLES]
    if len(others) == 2 < len(roles) and not any(map(is_number, row.cells)):
        roles[others[0]], roles[others[1]] = "source", "target"
    return roles


def _numbered(row: Row) -> bool:
    return all(map(is_number, row.cells[:2]))


def _mostly_numbered(rows: Sequence[Row]) -> bool:
    return 2 * sum(map(_numbered, rows[:1000])) > len(rows[:1000])


def _refuse_strays(file: File, rows: Iterable[Row]) -> None:
    for row in itertools.filterfalse(_numbered, rows):
        file.fail(
            f"{' '.join(row.cells)[:60]!r} stands among numbered nodes. Remove it, or, if it is "
            "an edge between named nodes, add the header source,target.",
            row.line,
        )


def _numbered_start(file: File, rows: list[Row], records: Records) -> int:
    """Where the data starts in a list of numbered nodes. Only titles may stand above it."""
    start = next(k for k, row in enumerate(rows) if _numbered(row))
    for row in rows[:start]:
        if len(row.cells) <= len(rows[start].cells) and any(map(is_number, row.cells[:2])):
            file.fail("is this an edge or a title? Start a title with #.", row.line)
        records.warn(f"Took {file.place(row.line)} as a title or header.")
    _refuse_strays(file, rows[start:])
    return start


def _named_start(file: File, rows: list[Row], records: Records) -> int:
    """Where the data starts in a list of named nodes, whose first row could be a header."""
    if file.name.lower().endswith(SUFFIXES):
        return 0
    first, pairs = rows[0].cells, [row.cells for row in rows[1:] if row.cells[1:]]
    table = pairs and all(not is_number(u) and is_number(v) for u, v, *_ in pairs)
    if table or not (pairs or first[1:]):
        file.fail(
            "this does not look like an edge list. If it is one, add the header "
            "source,target. If it holds molecules, name their column with --smiles-column."
        )
    if not pairs or any(cell in first[:2] for pair in pairs for cell in pair[:2]):
        return 0
    if len(first) != 3:
        file.fail(
            f"is {' '.join(first)[:60]!r} a title, a header or data? Start a title with #, or "
            "put the header source,target above the data.",
            rows[0].line,
        )
    if is_number(first[2]):
        return 0
    records.warn(f"Took {file.place(rows[0].line)} as a title or header.")
    return 1


def find_header(file: File, rows: list[Row], records: Records) -> tuple[list[str], int]:
    """The role of each column, and the index of the first row of data."""
    for k, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        roles, below = roles_of(row.cells), rows[k + 1 : k + 2]
        if not {"source", "target"} & set(roles) and below and all(map(is_number, below[0].cells)):
            roles = _with_own_ends(row)
        if {"source", "target"} <= set(roles):
            if any(len(above.cells) > 1 and _numbered(above) for above in rows[:k]):
                file.fail("this header stands below some edges. Move it to the top.", row.line)
            if k:
                records.warn(f"Took what is above the header of {file.place(row.line)} as a title.")
            if _mostly_numbered(rows[k + 1 :]):
                _refuse_strays(file, (row for row in rows[k + 1 :] if len(row.cells) == 1))
            return roles, k + 1
    numbered = _numbered(rows[-1]) or _mostly_numbered(rows)
    numbered = numbered and not file.name.lower().endswith(".ncol")
    start = (_numbered_start if numbered else _named_start)(file, rows, records)
    for row in rows[start:]:
        if len(row.cells) > 3:
            file.fail(
                f"expected two nodes and perhaps a weight, not {len(row.cells)} cells. For more "
                "columns, add a header with source and target. Save an adjacency matrix as .mtx.",
                row.line,
            )
    return ["source", "target", "weight"], start
