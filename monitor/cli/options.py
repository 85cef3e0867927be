"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

RUN_NAMES = "Run ids and ranges such as 3,12-20, version:NAME or monitor:NAME."
USUAL_VOLUME = 100_000

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The config file. [default: driftbell.yaml]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
MonitorArgument = Annotated[str, typer.Argument(metavar="MONITOR", help="The monitor's name.")]
MonitorOption = Annotated[str | None, typer.Option("--monitor", help="Only this monitor.")]
RevealOption = Annotated[
    bool, typer.Option("--reveal", help="Include the text and replies of blind cases.")
]
VersionOption = Annotated[
    str | None, typer.Option("--model-version", help="A served name, or a revision's label.")
]
SinceOption = Annotated[
    str | None, typer.Option(help="A time such as 2026-01-31, or 7d ago as 7d.")
]
UntilOption = Annotated[str | None, typer.Option(help="Like --since.")]
LimitOption = Annotated[int, typer.Option(min=1, max=1_000_000, help="At most this many.")]
BeforeOption = Annotated[
    str | None, typer.Option(metavar="ID", help="Only older ones, as the page before says.")
]
EncodingOption = Annotated[
    str | None, typer.Option(help="The file's, such as cp1250. [default: utf-8]")
]
RESULT_FILES = "Inspect logs, promptfoo's JSON, JUnit XML or results CSVs, or folders of them."
OnlyOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="The model or prompt to take, of several. Repeatable."),
]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write this file instead of printing.")
]
JunitOption = Annotated[Path | None, typer.Option(help="Write the comparison here as JUnit XML.")]
MarkdownOption = Annotated[Path | None, typer.Option(help="Write it here as Markdown.")]
HtmlOption = Annotated[Path | None, typer.Option(help="Write it here as a report in one page.")]
VolumeOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=10**12,
        help=f"Requests a month, for the costs in --html. [default: {USUAL_VOLUME}]",
    ),
]
MarginOption = Annotated[
    str | None,
    typer.Option(
        metavar="POINTS",
        help="Decide whether B loses less than this: 2 allows 90% to become 88%. "
        "Exits 0 if safe, 1 if unsafe and 3 if undecided.",
    ),
]
SeenOption = Annotated[
    str | None,
    typer.Option(
        "--seen", metavar="RUN", help="Refuse if the incident has changed since this run."
    ),
]
