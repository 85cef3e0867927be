"""A monitor's `harness` section: the team's own command, which asks and grades."""

from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator

from monitor.config.endpoint import Budget, Command, Word
from monitor.config.section import Duration, Section
from monitor.config.templates import PLACEHOLDER

OUTPUT = "output"


class Harness(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    command: Command = Field(repr=False)
    """The program and its arguments. No shell is used. `{{output}}` is a new, empty folder."""

    cwd: Word = "."
    """Where it runs, from the config's folder."""

    env: dict[str, Word] = Field(default_factory=dict, repr=False)
    """Variables to add, which may hold `{{output}}`. It inherits all others but `DRIFTBELL_*`."""

    timeout: Duration = timedelta(hours=1)
    """A duration, or seconds. Its process group then gets Ctrl-C, and is killed three seconds
    later.
    """

    budget: Budget | None = None
    """Limits on the cost that its files report."""

    cost_usd: float | None = Field(None, ge=0, allow_inf_nan=False)
    """What budgets expect a run to cost. Without it, that is the dearest run of the last day with a
    known cost. With 0, the top-level budget never stops it.
    """

    @field_validator("timeout", mode="before")
    @classmethod
    def _in_seconds_if_bare(cls, timeout: Any) -> Any:
        """As an endpoint's timeout is written."""
        return f"{timeout}s" if str(timeout).replace(".", "", 1).isdecimal() else timeout

    @property
    def names_output(self) -> bool:
        texts = (*self.command, *self.env.values())
        return any(one[1] == OUTPUT for text in texts for one in PLACEHOLDER.finditer(text))

    def writing_to(self, folder: Path) -> Self:
        """With the folder for `{{output}}`. Other braces are the tool's own, and stay."""

        def fill(text: str) -> str:
            return PLACEHOLDER.sub(lambda one: str(folder) if one[1] == OUTPUT else one[0], text)

        env = {name: fill(value) for name, value in self.env.items()}
        return self.model_copy(update={"command": [*map(fill, self.command)], "env": env})


def account_of(monitor: str) -> str:
    """What a harness's spending is kept under. No endpoint can have this name."""
    return f"{monitor} (harness)"
