"""The params that hold a secret, as when a gateway takes a provider's key in the request."""

import re
from typing import Any

# `prompt_cache_key` and `eos_token` are no secrets.
SECRET_PARAM = re.compile(
    r"((?<!cache_)key|(?<![be]os_)(?<!pad_)(?<!stop_)token|credentials?|secret|password"
    r"|passphrase|cookie|auth|authorization|headers)$",
    re.I,
)


def without_secrets(params: Any, name: str = "") -> Any:
    """Return params as they may be shown."""
    if isinstance(params, dict):
        # Any header may be a credential, whatever it is called.
        inherited = name if name.lower().endswith("headers") else None
        return {key: without_secrets(item, inherited or str(key)) for key, item in params.items()}
    if isinstance(params, list):
        return [without_secrets(item, name) for item in params]
    return "…" if isinstance(params, str) and SECRET_PARAM.search(name) else params
