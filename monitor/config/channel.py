"""An entry under `alerts`: where alerts go, and which."""

from typing import Literal, Self

from pydantic import SecretStr, model_validator

from monitor.config.schedule import ScheduleText, TimeZone
from monitor.config.section import Duration, Section


class Channel(Section):
    """A channel has a `url` or a `webhook`. Addresses and secrets are never stored or logged."""

    url: SecretStr | None = None
    """An Apprise URL, for messages that people read."""

    webhook: SecretStr | None = None
    """An address that gets JSON events, for a program."""

    secret: SecretStr | None = None
    """The key that signs a webhook's events."""

    min_severity: Literal["info", "warning", "critical"] = "info"
    """The lowest severity that the channel gets."""

    remind_every: Duration | None = None
    """How often to repeat the alert of an open regression, until someone acknowledges it."""

    digest: ScheduleText | None = None
    """A cron line, on which the channel gets a digest."""

    timezone: TimeZone = "UTC"
    """The time zone of `digest`."""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.url is None) == (self.webhook is None):
            raise ValueError("set either `url`, for messages, or `webhook`, for JSON events")
        if self.webhook is None and self.secret is not None:
            raise ValueError("`secret` signs the events of a `webhook`, and does nothing for `url`")
        if self.webhook is not None and self.remind_every:
            raise ValueError("a `webhook` gets each event once, so it takes no `remind_every`")
        return self
