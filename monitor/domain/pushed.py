"""The answer to a push."""

from monitor.domain.incident import Incident
from monitor.domain.run import Run


class Pushed(Run):
    incidents: list[Incident]  # the monitor's open ones
    is_new: bool  # false if the same results were stored before
    warnings: list[str]  # of what the files hold that is left out
    url: str | None  # of the run's page
