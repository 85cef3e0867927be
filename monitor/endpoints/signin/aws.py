"""AWS Signature Version 4, through botocore."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx

from monitor.config.auth import AwsAuth
from monitor.endpoints.authorization import Authorization
from monitor.endpoints.errors import WRONG_SHAPE, CallError
from monitor.endpoints.signin.tokens import Cache, Grant
from monitor.errors import InputError, require_extra
from monitor.waiting import in_own_thread

# As in bedrock-runtime.us-east-1.amazonaws.com, ID.lambda-url.eu-west-1.on.aws and VPC endpoints.
HOST = re.compile(
    r"(?:^|\.)(?P<service>[a-z0-9-]+?)(?:-fips)?\.(?P<region>[a-z]{2,4}(?:-[a-z]+)+-\d+)"
    r"\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws|on\.aws)$"
)
SIGNING_NAMES = {
    "bedrock-runtime": "bedrock",
    "bedrock-agent-runtime": "bedrock",
    "lambda-url": "lambda",
}
LOOK_UP_SECONDS = 60  # botocore renews temporary keys 10 minutes or more before they expire


class Keys(NamedTuple):
    """Named as botocore reads them."""

    access_key: str
    secret_key: str
    token: str | None


def signing_scope(auth: AwsAuth, address: str) -> tuple[str, str]:
    """The service and the region."""
    host = urlsplit(address).hostname or ""
    match = HOST.search(host)
    named = match.groupdict() if match else {}
    service = named.get("service", "bedrock")
    if not (region := auth.region or named.get("region") or auth.default_region):
        raise InputError(f"the host {host} names no AWS region; set `region` under `auth`")
    return auth.service or SIGNING_NAMES.get(service, service), region


class AwsSigner:
    def __init__(self, auth: AwsAuth, address: str) -> None:
        require_extra("botocore", "aws", "signing in to AWS")
        import botocore.auth  # noqa: F401  (here, and not while other calls are being timed)

        self._service, self._region = signing_scope(auth, address)
        self._auth, self._found = auth, Cache(self._look_up)
        self._source: Any = None

    async def authorize(self, method: str, url: httpx.URL, body: bytes | None) -> Authorization:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        keys = self._configured() or await self._found.get()
        # As params, the query is signed in AWS's own spelling, however the address spells it.
        params = parse_qsl(url.query.decode(), keep_blank_values=True)
        request = AWSRequest(method, str(url.copy_with(query=None)), data=body, params=params)
        SigV4Auth(keys, self._service, self._region).add_auth(request)
        return Authorization(dict(request.headers), tuple(filter(None, keys)))

    def _configured(self) -> Keys | None:
        auth = self._auth
        if not (auth.access_key_id and auth.secret_access_key):
            return None
        return Keys(
            auth.access_key_id.get_secret_value(),
            auth.secret_access_key.get_secret_value(),
            auth.session_token.get_secret_value() if auth.session_token else None,
        )

    async def _look_up(self) -> Grant[Keys]:
        return Grant(await in_own_thread(self._ask_botocore), LOOK_UP_SECONDS)

    def _ask_botocore(self) -> Keys:
        from botocore.credentials import RefreshableCredentials
        from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
        from botocore.exceptions import ConnectionError as ConnectError
        from botocore.session import Session

        advice = "set profile, or access_key_id and secret_access_key, under auth"
        try:
            # Keys that cannot renew themselves are read again, in case their file has changed.
            if not isinstance(self._source, RefreshableCredentials):
                self._source = Session(profile=self._auth.profile or None).get_credentials()
            if self._source is None:
                raise CallError("auth", "cannot sign in to AWS: no credentials found", advice)
            keys = self._source.get_frozen_credentials()
        except (ConnectError, HTTPClientError) as error:
            raise CallError("unreachable", f"cannot sign in to AWS: {error}", retry=True) from None
        except (BotoCoreError, ClientError, OSError, RuntimeError, *WRONG_SHAPE) as error:
            raise CallError("auth", f"cannot sign in to AWS: {error}", advice) from None
        return Keys(keys.access_key, keys.secret_key, keys.token)
