"""Running a program for each case: the prompt on stdin, the reply on stdout, and no shell."""

import os

from monitor.config.application import Secrets
from monitor.config.endpoint import EndpointConfig
from monitor.domain.request import Request
from monitor.endpoints.application.events import TERMINAL_CODE
from monitor.endpoints.application.output import OutputReader
from monitor.endpoints.application.templates import Templates
from monitor.endpoints.attempt import Attempt
from monitor.endpoints.errors import CallError
from monitor.endpoints.program import run_program
from monitor.endpoints.redaction import Redactor

QUOTED = 300


class CommandBackend:
    def __init__(self, config: EndpointConfig) -> None:
        self._config, self._templates = config, Templates(config)
        # The monitor's own settings hold its token and its database's password.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("DRIFTBELL_")}
        self._environment = inherited | config.env
        secrets = Secrets()
        config.application_setup(secrets)
        secrets.from_body(self._environment)
        self.redactor = Redactor(secrets.found)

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
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
            advice = "check the endpoint's command and cwd"
            raise CallError("unreachable", f"cannot start the command ({cause})", advice) from None
        if code is None:
            message = f"no complete reply within {config.timeout:g} s"
            raise CallError("timeout", message, "raise timeout")
        if code:
            ending = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
            words = self._last_words(reader.output.decode(errors="replace"), stderr)
            raise CallError("server", f"the command {ending}: {words}")
        attempt.draft.now = seconds

    def _last_words(self, stdout: str, stderr: str) -> str:
        """Programs write the cause to either."""
        quoted = []
        for output in (stderr, stdout):
            if text := " ".join(self.redactor.message(TERMINAL_CODE.sub("", output)).split()):
                quoted.append(text)
        room = QUOTED // max(len(quoted), 1)
        ends = (text if len(text) <= room else "…" + text[-room:] for text in quoted)
        return "; stdout: ".join(ends) or "it wrote nothing"
