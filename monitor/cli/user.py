"""Who is at the command line."""

import os


def user_name() -> str:
    return os.environ.get("USER") or "command line"
