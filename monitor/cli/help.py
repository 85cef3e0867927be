"""The list of commands in `driftbell --help`, and in the reference."""

from typing import Any

from typer.core import TyperGroup

# In the order in which a new user needs them.
TASKS = {
    "Start here": ("demo", "init", "check", "serve", "run"),
    "Handle an alert": ("incidents", "show", "ack", "silence", "repro", "baseline"),
    "Look back, and choose a model": ("history", "versions", "case", "compare", "rank", "notes"),
    "Feed it from a pipeline": ("push", "note", "import"),
    "Improve what is measured": ("evalset", "regrade", "backtest", "probe", "plan"),
    "Run the service": ("alerts", "token", "db", "export", "delete"),
}


class ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        first_sentence = (self.commands[name].help or "").partition(". ")[0]
        return first_sentence.removesuffix(".") + "."
