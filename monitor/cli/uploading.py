"""Sending result files to a running service, from a machine with no config or database."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import httpx

from monitor.config.settings import Settings
from monitor.domain.pushed import Pushed
from monitor.errors import CannotMeasureError, InputError
from monitor.formats import shorten
from monitor.transfer.readers.file_kinds import is_result_file
from monitor.transfer.result_files import ResultFiles

TIMEOUT = httpx.Timeout(600, connect=20)  # the answer comes once the run has been judged


def upload(
    settings: Settings, url: str, monitor: str, paths: Sequence[Path], model_version: str | None
) -> Pushed:
    if not url.lower().startswith(("http://", "https://")):
        raise InputError("--url should be the service's address, like https://bell.example.com")
    token = settings.push_token or settings.token
    headers = {"content-type": "application/zip"}
    if token:
        headers["authorization"] = f"Bearer {token.get_secret_value()}"
    with TemporaryFile() as bundle:
        _pack(paths, bundle)
        try:
            response = httpx.post(
                f"{url.rstrip('/')}/api/v1/monitors/{quote(monitor, safe='')}/results",
                params={"model_version": model_version} if model_version else None,
                content=bundle,
                headers=headers,
                timeout=TIMEOUT,
            )
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            # Their own words may quote the token.
            raise InputError("--url or the token holds what cannot be sent") from None
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise CannotMeasureError(f"no answer from --url ({cause}); push again") from None
    return _answer(response)


def _pack(paths: Sequence[Path], bundle: IO[bytes]) -> None:
    """A request holds one file, and all of these are one run."""
    with ZipFile(bundle, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in paths:
            if not is_result_file(path):  # the service would pass it over without a word
                with ResultFiles() as files:
                    files.add(path)
            try:
                archive.write(path)
            except OSError as error:
                raise InputError(f"cannot read the file: {error.strerror}", path) from None
    bundle.seek(0)


def _answer(response: httpx.Response) -> Pushed:
    status = response.status_code
    try:
        if response.is_success:
            return Pushed.model_validate_json(response.content)
        detail = str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"this is not driftbell's reply: {shorten(' '.join(response.text.split()), 200)}"
    if response.has_redirect_location:
        detail = f"it redirects to {response.headers['location']}"
    elif status == 401:
        detail = "set DRIFTBELL_PUSH_TOKEN to the service's push token"
    failure = CannotMeasureError if response.is_server_error else InputError
    raise failure(f"the service answered {status}: {detail}")
