"""The images that cases name, as the URLs that are sent."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple

from monitor.domain.values import is_empty, structure_in
from monitor.errors import InputError
from monitor.files import MAX_BYTES, open_bytes

MAX_IMAGE_BYTES = 20_000_000
# The formats that chat APIs take, by how a file begins: its name may well be wrong.
SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
}
BARE_BASE64 = re.compile(r"(iVBORw0KGg|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/=\s]*")  # as Ollama takes them


class CaseImage(NamedTuple):
    url: str
    identity: str  # the digest of its bytes, or its address if the provider fetches it


class ImageReader:
    """Reads each image once, however many cases show it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, CaseImage] = {}
        self._bytes = 0

    def read(self, given: Any) -> list[CaseImage]:
        names = [] if given is None else structure_in(given)
        names = names if isinstance(names, list) else [names]
        if not all(isinstance(name, str) and not is_empty(name) for name in names):
            raise InputError('images should be a path or URL, or a list such as ["a.png", "b.png"]')
        return [self._image(name.strip()) for name in names]

    def _image(self, name: str) -> CaseImage:
        if name.lower().startswith(("https://", "http://")):
            return CaseImage(name, name)
        if BARE_BASE64.fullmatch(name):
            name = f"data:image;base64,{name}"
        if name not in self._known:
            is_inline = name.startswith("data:")
            try:
                self._known[name] = self._encode(_decode(name) if is_inline else self._file(name))
            except InputError as error:
                label = "in a data URL" if is_inline else repr(name[:200])
                raise InputError(f"the image {label}: {error.cause}") from None
        return self._known[name]

    def _file(self, name: str) -> bytes:
        path = self._folder / name.replace("\\", "/")  # as typed on Windows
        try:
            is_there = path.is_file()
        except OSError as error:  # such as too long a name
            raise InputError(f"cannot read the file: {error.strerror}") from None
        if not is_there:
            hint = '; write several as ["a.png", "b.png"]' if re.search("[,;|\n]", name) else ""
            raise InputError(f"there is no file {path}{hint}")
        with open_bytes(path, MAX_IMAGE_BYTES) as file:
            return file.read()

    def _encode(self, data: bytes) -> CaseImage:
        kind = next((kind for kind, start in SIGNATURES.items() if re.match(start, data)), None)
        if kind is None:
            raise InputError("it is not a PNG, JPEG, GIF or WebP image")
        self._bytes += len(data)
        if self._bytes > MAX_BYTES:
            raise InputError(f"the set's images pass the limit of {MAX_BYTES // 10**6} MB in all")
        url = f"data:{kind};base64,{base64.b64encode(data).decode()}"
        return CaseImage(url, hashlib.sha256(data).hexdigest())


def _decode(url: str) -> bytes:
    try:
        data = base64.b64decode("".join(url.partition(";base64,")[2].split()), validate=True)
    except ValueError:
        data = b""
    if not data:
        raise InputError("it should be `data:image/png;base64,` and then valid base64")
    if len(data) > MAX_IMAGE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_IMAGE_BYTES // 10**6} MB")
    return data
