"""The command for one request, from the backend that sends real ones. Nothing is called."""

from dataclasses import replace
from itertools import takewhile

import httpx
from pydantic import SecretStr

from monitor.config.application import read_body
from monitor.config.auth import AwsAuth
from monitor.config.endpoint import EndpointConfig
from monitor.domain.request import Request
from monitor.domain.values import texts_in
from monitor.endpoints.application.command import CommandBackend
from monitor.endpoints.application.conversation import opening
from monitor.endpoints.application.http import HttpBackend, bearer
from monitor.endpoints.application.templates import Templates
from monitor.endpoints.chat.backend import FORMATS, ChatBackend
from monitor.endpoints.repro import shell
from monitor.endpoints.repro.address import Address
from monitor.endpoints.repro.variables import Variables
from monitor.endpoints.signin.aws import signing_scope

MAX_ARGUMENT = 100_000  # bytes; Linux takes 128 KiB in one
SET_BY_CURL = ("host", "content-length")
CARRIER = "http://localhost/"
NEXT_LINE = " \\\n  "


def command_for(name: str, config: EndpointConfig, request: Request, variables: Variables) -> str:
    """Raises one of WRONG_SHAPE for a request that does not fit the endpoint."""
    body = variables.in_body(read_body(config.body, config.content_type))
    config = config.model_copy(update={"body": body})
    params = variables.in_params(request.params, is_application=config.is_application)
    request = replace(request, params=params)
    if config.is_application and Templates(config).has_session:
        request = opening(request)
    if config.api == "command":
        return _program(config, request, variables)
    return _curl(name, config, request, variables)


def _program(config: EndpointConfig, request: Request, variables: Variables) -> str:
    env = [f"{key}={variables.in_setting('ENV', key, value)}" for key, value in config.env.items()]
    words = ["env", *env, *variables.in_command(config.command)]
    program = " ".join(shell.word(variables.split(one)) for one in words)
    stdin = variables.in_text(CommandBackend(config).encode(request).decode())
    feed = shell.printf(variables.split(stdin))
    folder = shell.word(variables.split(variables.in_plain(config.cwd)))
    return f"(cd {folder} && {feed} |{NEXT_LINE}{program})"


def _curl(name: str, config: EndpointConfig, request: Request, variables: Variables) -> str:
    def word(text: str) -> str:
        return shell.word(variables.split(text))

    headers = _headers(config, variables)
    address = Address(config.url or config.base_url, variables)
    user = address.user()
    hidden = {
        "headers": {key: SecretStr(value) for key, value in headers.items()},
        **dict.fromkeys(("api_key", "auth", "ca_file")),
    }
    preview = _of_application if config.is_application else _of_chat
    sent, url = preview(name, config.model_copy(update=hidden), request, address)

    lines = [f"curl -sS --no-buffer --globoff -X {sent.method} {word(variables.in_text(url))}"]
    lines += [f"-H {word(header)}" for header in _header_lines(sent, headers)]
    if isinstance(config.auth, AwsAuth):
        lines += _aws_options(config.auth, config.url or config.base_url, variables)
    elif user:
        lines.append(f"--user {word(user)}")
    if config.ca_file:
        lines.append(f"--cacert {word(variables.in_plain(config.ca_file))}")
    body = variables.in_json(sent.content.decode(), texts_in([config.model, request.params]))
    if not body:
        return NEXT_LINE.join(lines)
    if body.isprintable() and len(sent.content) <= MAX_ARGUMENT:
        return NEXT_LINE.join([*lines, f"--data-raw {word(body)}"])
    return NEXT_LINE.join([f"{shell.printf(variables.split(body))} |", *lines, "--data-binary @-"])


def _of_application(
    name: str, config: EndpointConfig, request: Request, address: Address
) -> tuple[httpx.Request, str]:
    """Return the request and its address, in which a case may fill in placeholders."""
    template = "?".join(filter(None, (address.up_to(address.path), address.query())))
    # A marker may stand for the host, so the address goes through as the path of another.
    carried = config.model_copy(update={"url": CARRIER + template})
    sent = HttpBackend(name, carried).preview(request)
    return sent, str(sent.url).removeprefix(CARRIER)


def _of_chat(
    name: str, config: EndpointConfig, request: Request, address: Address
) -> tuple[httpx.Request, str]:
    """The wire format gets the real address, from whose shape it works out the route."""
    bare = config.model_copy(update={"base_url": config.public_url})
    route, _, own_query = FORMATS[config.api](bare).path().partition("?")
    segments = zip(address.path.rstrip("/").split("/"), route.split("/"), strict=False)
    kept = "/".join(own for own, _ in takewhile(lambda pair: pair[0] == pair[1], segments))
    added = httpx.URL(path=route.removeprefix(kept)).raw_path.decode() if route != kept else ""
    url = address.up_to(kept) + added
    query = "&".join(filter(None, (address.query(), own_query)))
    return ChatBackend(name, bare).preview(request), f"{url}?{query}" if query else url


def _headers(config: EndpointConfig, variables: Variables) -> dict[str, str]:
    """Those of the credentials, and over them the configured ones."""
    headers = {}
    if config.auth and not isinstance(config.auth, AwsAuth):
        purpose = f"a token from the {config.auth.type} sign-in of the endpoint"
        headers = bearer(variables.marker("ACCESS_TOKEN", purpose))
    elif config.api_key and not config.auth:
        key = config.api_key.get_secret_value()
        marker = variables.marker("API_KEY", "the API key", key)
        # Which header takes a key can depend on how the key begins.
        place = bearer if config.is_application else FORMATS[config.api](config).key_header
        headers = {name: value.removesuffix(key) + marker for name, value in place(key).items()}
    return headers | {
        name.lower(): variables.in_header(name, value.get_secret_value())
        for name, value in config.headers.items()
    }


def _header_lines(sent: httpx.Request, configured: dict[str, str]) -> list[str]:
    return [
        f"{name}: {value}" if value else f"{name};"  # curl drops `name:`
        for name, value in sent.headers.items()
        if name in configured or name not in SET_BY_CURL
    ]


def _aws_options(auth: AwsAuth, address: str, variables: Variables) -> list[str]:
    """A signature lasts minutes, so curl makes a new one."""
    service, region = signing_scope(auth, address)
    scope = variables.in_text(f"aws:amz:{region}:{service}")
    keys = (("AWS_ACCESS_KEY_ID", "the id of the key"), ("AWS_SECRET_ACCESS_KEY", "the key"))
    user = ":".join(variables.marker(*key) for key in keys)
    variables.marker("AWS_SESSION_TOKEN", "only for temporary keys")
    return [
        f"--aws-sigv4 {shell.word(variables.split(scope))}",
        f"--user {shell.word(variables.split(user))}",
        '${AWS_SESSION_TOKEN:+"-Hx-amz-security-token: $AWS_SESSION_TOKEN"}',
    ]
