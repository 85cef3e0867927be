"""Folders that sit at the top of a checkout and inside the package of a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def _folder(in_wheel: str, in_checkout: str) -> Path:
    shipped = PACKAGE / in_wheel
    return shipped if shipped.is_dir() else PACKAGE.parent / in_checkout


MIGRATIONS = _folder("_migrations", "alembic")
EVALSETS = _folder("_evalsets", "evalsets")
