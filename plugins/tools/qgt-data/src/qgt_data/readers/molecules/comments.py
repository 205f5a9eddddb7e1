"""What the comment lines of an XYZ file say, as columns."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable

from qgt_core import InputError
from qgt_data.files.cells import is_number
from qgt_data.files.tables import require_cells

QM9_COMMENT = re.compile(r"\s*gdb\s+\d+(\s+[-+.\d]\S*){15}\s*")
QM9_TARGETS = (
    "mu",
    "alpha",
    "homo",
    "lumo",
    "gap",
    "r2",
    "zpve",
    "u0",
    "u298",
    "h298",
    "g298",
    "cv",
)

_QM9_COLUMNS = ("index", "a", "b", "c", *QM9_TARGETS)
_FIELD = re.compile(
    r"""(?<![^\s,;])
    (?: (?P<key>[^\s=,;]++) \s*+= | (?P<label>[^\W\d][^\s=,;:]*+) \s*+: (?=\s|[-+.]?\d) )
    (?: \s*+ (?: "(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>[^']*+)'
             | (?P<list>\[[^][=]*+\](?!\S)) )
      | (?: \s++ (?![^\s=]++\s*+=) )? (?P<bare>(?: (?![,;][^\W\d]\w*+=) \S )*+) )""",
    re.VERBOSE,
)


def _is_real(text: str) -> bool:
    return is_number(text) and not text.lstrip("+-").isdecimal()


def _loose_values(text: str) -> dict[str, str]:
    """Text without a key. A real number that opens it alone, or follows E, is the energy."""
    words = [word for raw in text.split() if (word := raw.strip(",;"))]
    reals = [k for k, word in enumerate(words) if _is_real(word)]
    after_e = [k for k in reals if k and words[k - 1].lower() in ("e", "energy")]
    energy = after_e[:1] or [k for k in reals[:1] if k == 0 and 1 not in reals]
    values = {"energy": words[energy[0]]} if energy else {}
    others = (words[k] for k in reals if k not in energy)
    values |= {f"value{count}": word for count, word in enumerate(others, 1)}
    return values | ({"comment": " ".join(words)} if len(words) > len(reals) else {})


def _values(comment: str) -> dict[str, str]:
    if QM9_COMMENT.match(comment):
        words = comment.split()[1:]
        return dict(zip((*_QM9_COLUMNS, "smiles"), words, strict=False))
    text = re.sub(r'^"(.*)"$', r"\1", comment.strip().rstrip(",;"))
    values: dict[str, str] = {}
    for field in _FIELD.finditer(text):
        key, quoted = field["key"] or field["label"], field["double"]
        value = re.sub(r'\\(["\\])', r"\1", quoted) if quoted else field["single"] or field["list"]
        value = value or (field["bare"] or "").rstrip(",;")
        if values.setdefault(key, value) != value:
            raise InputError(f"{key!r} has two values. Rename one.")
    keys = {key.lower() for key in values}
    for key, value in _loose_values(_FIELD.sub(" ", text)).items():
        values[f"other {key}" if key in keys else key] = value
    return values


def comment_columns(comments: list[str], place: Callable[[int], str]) -> dict[str, list[str]]:
    """The values under each key as it is spelt. Comments shaped like the first share a pattern."""
    first = list(_FIELD.finditer(comments[0]))
    keys = [field["key"] for field in first]
    if comments[1:] and 0 < len(keys) == len(set(keys)) < 100 and all(keys):
        shapes = (
            r"([^\s\"',;]+)" if field["double"] is None else r'"([^"\\\n]*)"' for field in first
        )
        parts = (f"{re.escape(key)}={shape}" for key, shape in zip(keys, shapes, strict=True))
        found = re.findall(f"(?m)^{' '.join(parts)}()$", "".join(comments))
        if len(found) == len(comments):
            return dict(zip(keys, map(list, zip(*found, strict=True)), strict=False))
    rows = []
    for k, comment in enumerate(comments):
        try:
            rows.append(_values(comment))
        except InputError as error:
            raise InputError(f"{place(k)}: {error}") from None
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    require_cells(len(rows), len(names), place(0))
    return {name: [row.get(name, "") for row in rows] for name in names}


def in_lower_case(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Spellings of a key become one column, unless some frame uses two of them, as E and e."""
    spellings = defaultdict(list)
    for name in columns:
        spellings[name.lower()].append(name)
    merged: dict[str, list[str]] = {}
    for lower, names in spellings.items():
        rows = list(zip(*(columns[name] for name in names), strict=True)) if names[1:] else []
        if any(sum(map(bool, row)) > 1 for row in rows):
            merged |= {name: columns[name] for name in names}
        else:
            merged[lower] = list(map("".join, rows)) or columns[names[0]]
    return merged
