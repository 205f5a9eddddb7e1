"""``qgt gtqc reproduce``."""

from pathlib import Path
from typing import Any

import click

from qgt_core.cli.options import claim_output, compute_options, json_option, report
from qgt_core.runs.files import to_json
from qgt_core.runs.outputs import writing_output
from qgt_gtqc.reproduce import benchmark, theory
from qgt_gtqc.reproduce.report import draw, markdown_table


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="Folder for tables, figures and runs. Runs already in it are reused.",
)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that holds the data files, at any depth. Absent TU sets are downloaded.",
)
@click.option(
    "--only",
    type=click.Choice([*benchmark.STUDIES, *theory.STUDIES]),
    multiple=True,
    help="Run only this study; may be repeated.",
)
@click.option(
    "--model",
    "models",
    type=click.Choice(list(benchmark.MODELS)),
    multiple=True,
    help="Benchmark only this model; may be repeated.",
)
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True)
@compute_options
@json_option
def reproduce(
    out: Path,
    data: Path | None,
    only: tuple[str, ...],
    models: tuple[str, ...],
    seeds: int,
    as_json: bool,
) -> None:
    """Rebuild the paper's tables and figures, with controls."""
    chosen = only or (*theory.STUDIES, *benchmark.STUDIES)
    sources = {name: benchmark.locate(name, data) for name in chosen if name in benchmark.STUDIES}
    stems = dict.fromkeys("benchmark" if name in sources else name for name in chosen)
    written = [f"{stem}.{suffix}" for stem in stems for suffix in ("md", "png")]
    for name in written + ["benchmark.json"] * bool(sources):
        claim_output(out / name, overwrite=True)  # Only what qgt wrote is ever replaced.
    pages = {name: theory.STUDIES[name](out, seeds) for name in chosen if name not in sources}
    rows: list[dict[str, Any]] = []
    for name, source in sources.items():
        rows += benchmark.run_study(name, source, models or list(benchmark.MODELS), seeds, out)
    files = {}
    if rows:
        pages["benchmark"], files["benchmark.json"] = markdown_table(rows), to_json(rows, 1)
        draw(rows, out / "benchmark.png")
    for name, text in (files | {f"{name}.md": page for name, page in pages.items()}).items():
        with writing_output(out / name, overwrite=True) as file:
            file.write(f"{text}\n".encode())
    report(as_json, {"rows": rows, "pages": pages}, "\n\n".join(pages.values()))
