"""An endpoint's `auth` section: the ways to sign in other than with a fixed key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    SecretStr,
    Tag,
    field_validator,
    model_validator,
)

from monitor.config.section import Section


def _number_as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def _one_line(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("holds a line break or a character outside ASCII; copy it again")
    return SecretStr(value)


SecretText = Annotated[SecretStr, BeforeValidator(_number_as_text)]
Secret = Annotated[SecretText, AfterValidator(_one_line)]


class AuthMethod(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    def located(self, folder: Path, variables: Mapping[str, str]) -> Self:
        """With paths that start at `folder`, and variables that a library would miss in .env."""
        return self


class OAuth2Auth(AuthMethod):
    """This is OAuth's client credentials grant, as Entra ID offers it. The secret is sent in the
    form, and as HTTP Basic if the server refuses that. The endpoint's `ca_file` and the proxy
    variables apply, and redirects are not followed.
    """

    type: Literal["oauth2"]
    token_url: str = Field(repr=False)
    """Where tokens come from."""

    client_id: Secret = Field(min_length=1)
    """The application's id."""

    client_secret: Secret = Field(min_length=1)
    """Its secret."""

    scope: str | None = None
    """The scope to ask for, or a list of them."""

    audience: str | None = None
    """What some servers want in place of a scope."""

    @field_validator("token_url")
    @classmethod
    def _is_an_address(cls, text: str) -> str:
        try:
            url = urlsplit(text.strip())
            valid = bool((url.hostname or "").encode("idna")) and url.port != 0
            if valid and url.scheme in ("http", "https") and "@" not in url.netloc:
                return text.strip()
        except ValueError:
            pass
        raise ValueError("should be an address like https://host/token, with no password in it")

    @field_validator("scope", mode="before")
    @classmethod
    def _joined(cls, scope: object) -> object:
        return " ".join(map(str, scope)) if isinstance(scope, list) else scope


class CommandAuth(AuthMethod):
    """A program prints the token alone and exits with 0. Otherwise the error quotes the end of its
    stderr. If it runs for 30 seconds or prints more than 64 kB, it is ended together with its
    children.
    """

    type: Literal["command"]
    command: list[SecretText]
    """The program and its arguments, such as `[gcloud, auth, print-access-token]`. It runs in the
    config's folder, with no shell and no input.
    """

    _folder: Path | None = PrivateAttr(None)

    @property
    def folder(self) -> Path | None:
        return self._folder

    def located(self, folder: Path, variables: Mapping[str, str]) -> Self:
        copy = self.model_copy()
        copy._folder = folder
        return copy

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: object) -> object:
        if not (isinstance(command, list) and command):
            raise ValueError("should be a list like [gcloud, auth, print-access-token]")
        return command


class AwsAuth(AuthMethod):
    """Each request is signed with Signature Version 4, which needs the `aws` extra. With neither
    keys nor a profile, botocore's default chain is used, which includes the role of an instance,
    task or pod. It is asked again every minute. A refused signature is not sent again.
    """

    type: Literal["aws"]
    region: str | None = Field(None, pattern=r"^[a-z0-9-]*$")
    """Without it, the one in the host's name, or else `AWS_REGION` or `AWS_DEFAULT_REGION`."""

    service: str | None = Field(None, pattern=r"^[a-z0-9-]*$")
    """Without it, the one in the host's name (Bedrock, SageMaker, API Gateway or a Lambda URL), or
    else `bedrock`.
    """

    profile: str | None = None
    """Without it, `AWS_PROFILE`. Set this or the keys, and not both."""

    access_key_id: Secret | None = None
    """Without it, `AWS_ACCESS_KEY_ID`, which may be in `.env` like the other variables."""

    secret_access_key: Secret | None = None
    """Without it, `AWS_SECRET_ACCESS_KEY`."""

    session_token: Secret | None = None
    """Without it, `AWS_SESSION_TOKEN`."""

    _default_region: str | None = PrivateAttr(None)

    @property
    def default_region(self) -> str | None:
        """For a host that names none."""
        return self._default_region

    def located(self, folder: Path, variables: Mapping[str, str]) -> Self:
        found: dict[str, object] = {}
        if not (self.access_key_id or self.profile):
            for key in ("access_key_id", "secret_access_key", "session_token"):
                if value := variables.get(f"AWS_{key.upper()}"):
                    found[key] = SecretStr(value.strip())
            if not {"access_key_id", "secret_access_key"} <= found.keys():
                found = {"profile": variables.get("AWS_PROFILE")}
        copy = self.model_copy(update=found)
        copy._default_region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
        return copy

    @model_validator(mode="after")
    def _has_one_identity(self) -> Self:
        keys = (self.access_key_id, self.secret_access_key)
        if (any(keys) or self.session_token) and not all(keys):
            raise ValueError("needs both access_key_id and secret_access_key")
        if any(keys) and self.profile:
            raise ValueError("has both a profile and keys; keep one")
        return self


class GoogleAuth(AuthMethod):
    """Tokens have the `cloud-platform` scope. This needs the `google` extra."""

    type: Literal["google"]
    credentials_file: str | None = Field(None, repr=False)
    """The service account's file, which is read again for each token. Without it, the one that
    `GOOGLE_APPLICATION_CREDENTIALS` names is used, or else google-auth's default chain.
    """

    def located(self, folder: Path, variables: Mapping[str, str]) -> Self:
        if self.credentials_file:
            return self.model_copy(update={"credentials_file": str(folder / self.credentials_file)})
        named = variables.get("GOOGLE_APPLICATION_CREDENTIALS")
        return self.model_copy(update={"credentials_file": named})

    @field_validator("credentials_file")
    @classmethod
    def _is_a_path(cls, text: str | None) -> str | None:
        if text and "private_key" in text and "{" in text:
            raise ValueError("should be the path of the file, not what it holds")
        return text


def _tag(section: Any) -> str:
    kind = section.get("type") if isinstance(section, dict) else getattr(section, "type", None)
    return f"[{kind}]"


Auth = Annotated[
    Annotated[OAuth2Auth, Tag("[oauth2]")]
    | Annotated[CommandAuth, Tag("[command]")]
    | Annotated[AwsAuth, Tag("[aws]")]
    | Annotated[GoogleAuth, Tag("[google]")],
    Discriminator(
        _tag,
        custom_error_type="auth_type",
        custom_error_message="needs a `type` of oauth2, command, aws or google",
    ),
]
