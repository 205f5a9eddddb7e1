"""``qgt gtqc explain``."""

import re
import warnings
from pathlib import Path
from typing import Any

import click

from qgt_core import InputError, Progress, QgtWarning
from qgt_core.cli.options import (
    backend_options,
    claim_output,
    compute_options,
    json_option,
    out_option,
    report,
    table,
)
from qgt_core.runs.folders import opened_run
from qgt_core.runs.outputs import writing_output
from qgt_data import InputRows, data_options
from qgt_data.learning import Ensemble, read_for_prediction

FIRST_ROWS = 20
_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?")


def chosen_rows(text: str | None, rows: InputRows) -> dict[int, int]:
    """For each chosen row that gave a graph, from 0, the graph's place in the data set."""
    places = {row: place for place, row in enumerate(rows.kept.tolist())}
    if text in (None, "all"):
        return dict(list(places.items())[: FIRST_ROWS if text is None else None])
    wanted: list[int] = []
    for part in str(text).split(","):
        found = _RANGE.fullmatch(part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= len(rows):
            raise InputError(
                f"--rows takes all, or numbers from 1 to {len(rows):,} as in 3,7-9; not {part!r}."
            )
        wanted += range(first - 1, last)
    if bad := [row for row in wanted if row not in places]:
        message = f"Row {bad[0] + 1} gave no graph: {rows.problems.get(bad[0], 'it was left out.')}"
        if len(bad) == len(wanted):
            raise InputError(message)
        warnings.warn(f"Skipped {len(bad)} row(s). {message}", QgtWarning, stacklevel=1)
    return {row: places[row] for row in wanted if row in places}


def _open(run: Path, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The run's model, which may be an ensemble, and its record."""
    from qgt_gtqc.model import GraphModel

    with opened_run(run, "gtqc") as record:
        members = [GraphModel.load(run / name, **options) for name in record.get("members", [""])]
    if members[0].per_node:
        raise InputError(f"{run} predicts nodes. Only predictions for whole graphs are explained.")
    task, targets = members[0].task, list(members[0].target_names)
    model: Any = members[0]
    if members[1:]:
        model = Ensemble(members, task)
        model.target_names = targets
    return model, record | {"task": task, "targets": targets}


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("data")
@out_option("The page to write.  [default: explanation.html]", required=False)
@click.option("--rows", help=f"Such as 3,7-9, from 1; or all.  [default: the first {FIRST_ROWS}]")
@click.option("--of", metavar="NAME", help="The target or class to explain, if there are several.")
@data_options
@backend_options
@compute_options
@json_option
def explain(
    run: Path,
    data: str,
    out: Path | None,
    overwrite: bool,
    rows: str | None,
    of: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Draw which atoms, groups and pairs moved RUN's predictions for DATA, in one HTML page."""
    out = out or Path("explanation.html")
    claim_output(out, overwrite=overwrite)

    from qgt_gtqc.explain import effects, page

    model, record = _open(run, **options)
    dataset = read_for_prediction(record, data, reading)
    chosen, found = chosen_rows(rows, dataset.rows), {}
    with Progress("graphs", len(chosen)) as progress:
        for row, place in chosen.items():
            found[row] = effects.explain_prediction(model, dataset.graphs[place], of)
            progress.advance()
    names = {row: [cells[row] for cells in dataset.rows.identifiers.values()] for row in found}
    titled = [(f"Row {row + 1}: {', '.join(names[row])}", each) for row, each in found.items()]
    with writing_output(out, overwrite=overwrite) as file:
        text = page.page(f"What moved the predictions for {dataset.name}", titled)
        file.write(text.encode(errors="xmlcharrefreplace"))
    lines: list[list[Any]] = [["row", "explained", "prediction", "strongest part", "its effect"]]
    for row, each in found.items():
        top = max(each.groups + each.atoms, key=lambda part: abs(part.effect), default=None)
        strongest = [top.name, f"{top.effect:+.3g}"] if top else ["", ""]
        lines.append([row + 1, each.of, f"{each.prediction:.4g}", *strongest])
    done = f"Explained {len(found):,} of {len(dataset.rows):,} rows in {out}."
    more = " Choose others with --rows." if rows is None and len(found) < len(dataset) else ""
    listed = [{"row": row + 1} | each.as_json() for row, each in found.items()]
    report(as_json, {"explanations": listed, "out": out}, f"{table(lines)}\n{done}{more}")
