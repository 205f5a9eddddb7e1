"""``qgt check-backend``."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from qgt_core.cli.options import backend_option_values, json_option, report, table
from qgt_core.execution.backends import get_backend


@click.command()
@click.argument("name")
@backend_option_values
@click.option("--only", multiple=True, metavar="CHECK", help="Run this check; may be repeated.")
@json_option
def check_backend(
    name: str, backend_options: dict[str, Any], only: tuple[str, ...], as_json: bool
) -> None:
    """Hold a backend to the conformance kit.

    The exit status is 0 only if it conforms. A paid device is never run.
    """
    from qgt_core import conformance

    outcomes = conformance.check_backend(get_backend(name, **backend_options), only or None)
    counts = Counter(outcome.status for outcome in outcomes)
    conforms = not counts["failed"]
    rows = [("check", "status", "detail"), *((o.name, o.status, o.detail) for o in outcomes)]
    summary = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    report(
        as_json,
        {"backend": name, "conforms": conforms, "checks": [*map(asdict, outcomes)]},
        f"{table(rows)}\n\n{name} {'conforms' if conforms else 'does not conform'}: {summary}.",
    )
    if not conforms:
        raise SystemExit(1)
