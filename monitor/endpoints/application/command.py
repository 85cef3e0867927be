"""Running a program for each case: the prompt on stdin, the reply on stdout, and no shell."""

from monitor.config.application import Secrets
from monitor.config.endpoint import EndpointConfig
from monitor.domain.request import Request
from monitor.endpoints.application.output import OutputReader
from monitor.endpoints.application.templates import Templates
from monitor.endpoints.attempt import Attempt
from monitor.endpoints.errors import CallError
from monitor.endpoints.program import (
    environment_with,
    how_it_ended,
    last_words,
    run_program,
    why_not_started,
)
from monitor.endpoints.redaction import Redactor, secrets_among

QUOTED = 300


class CommandBackend:
    def __init__(self, config: EndpointConfig) -> None:
        self._config, self._templates = config, Templates(config)
        self._environment = environment_with(config.env)
        secrets = Secrets()
        config.application_setup(secrets)
        self.redactor = Redactor(secrets.found + secrets_among(self._environment, config.command))

    def encode(self, request: Request) -> bytes:
        return self._templates.fill(request).body or b""

    async def send(self, payload: bytes) -> Attempt:
        attempt = Attempt()
        reader = OutputReader(self._config.reply, attempt.draft)
        try:
            await self._run(reader, payload, attempt)
            reader.end()
        except CallError as failure:
            attempt.failure = failure.with_traceback(None)
        return attempt

    def learn(self, failed: Attempt) -> None:
        """There is only one way to ask."""

    async def weights(self) -> None:
        """A program tells of none."""

    async def aclose(self) -> None:
        """Each call ends its own processes."""

    async def _run(self, reader: OutputReader, stdin: bytes, attempt: Attempt) -> None:
        config, attempt.sent = self._config, True
        try:
            code, seconds, stderr = await run_program(
                config.command,
                reader.feed,
                stdin=stdin,
                cwd=config.cwd,
                env=self._environment,
                deadline=config.timeout,
            )
        except (OSError, ValueError) as error:
            attempt.sent = False
            advice = "check the endpoint's command and cwd"
            raise CallError("unreachable", why_not_started(error), advice) from None
        if code is None:
            message = f"no complete reply within {config.timeout:g} s"
            raise CallError("timeout", message, "raise timeout")
        if code:
            words = last_words(
                reader.output.decode(errors="replace"), stderr, self.redactor, QUOTED
            )
            raise CallError("server", f"the command {how_it_ended(code)}: {words}")
        attempt.draft.now = seconds
