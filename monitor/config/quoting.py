"""What a message about a mistake may quote. It goes to logs and alerts, and a slip of the
keyboard can put a secret anywhere in the file."""

import re

HIDDEN = "…"
SECRET_NAME = re.compile(r"key|token|secret|auth|cookie|pass|sig|credential|session", re.I)
# An address, a mistyped `name:secret`, or what providers' keys look like.
SECRET_SHAPE = re.compile(
    rf"://|({SECRET_NAME.pattern})\w{{0,20}}[:=]|\b(sk-|bearer )|(?=[a-z]{{0,40}}\d)[a-z\d]{{16}}",
    re.I,
)


def shown_key(key: str, *, has_value: bool) -> str:
    """YAML reads `{X-Key:secret}` and `{key: sec,ret}` as ending in a key with no value."""
    if re.fullmatch(r"[\w.-]+" if has_value else r"[a-z_]{1,20}", key):
        return HIDDEN if SECRET_SHAPE.search(key) else key
    name = re.match(r"[A-Za-z_-]{1,30}[:= ]", key)
    return (name[0] if name else "") + HIDDEN


def replace_value(message: str, value: str, stand_in: str) -> str:
    """Wherever the message quotes the value or a part of it, or names it in a path."""
    if re.fullmatch(r"\$\{(\w+|file:[^}]*)\}", value):  # a variable or file that is not set
        return message
    message = message.replace(f"'{value}'", f"'{stand_in}'")
    words = " ".join(value.lower().split())
    for part in re.findall(r"(?<!\w)(?<!mean )'([^']{6,})'", message):
        if part.lower() in words:
            message = message.replace(f"'{part}'", f"'{HIDDEN}'")
    for form in (value, value.replace("//", "/").rstrip("/")):
        if len(form) >= 8:  # a shorter one may be a word of the message itself
            message = message.replace(form, stand_in)
    return message
