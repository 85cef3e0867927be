import lzma

import pytest

from monitor.config.settings import load_settings
from monitor.errors import InputError
from monitor.files import read_text

TEXT = "input,expected\nWhat is it?,café\n"


@pytest.mark.parametrize(
    ("saved", "named"),
    [("utf-8", None), ("utf-8-sig", None), ("cp1252", "cp1252"), ("utf-16-be", "utf-16-be")],
)
def test_a_file_is_read_as_utf_8_or_as_named(tmp_path, saved, named):
    (tmp_path / "f").write_bytes(TEXT.encode(saved))
    assert read_text(tmp_path / "f", named) == TEXT


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_stray_byte_is_refused_with_its_line(tmp_path, line_end, encoding):
    (tmp_path / "f").write_bytes((f"café \ufffd{line_end}" * 5000).encode(encoding) + b"\xa35")
    with pytest.raises(InputError, match=r"f:5001: .*0xA3.*save it as UTF-8, .* set --encoding"):
        read_text(tmp_path / "f", named_by="--encoding")


@pytest.mark.parametrize(
    ("data", "named", "message"),
    [
        (TEXT.encode("utf-16"), None, "seems to be UTF-16"),
        (TEXT.encode("utf-16"), "cp1252", "seems to be UTF-16"),
        ("a,b\n".encode("utf-16-le"), None, "such as utf-16-le"),
        ("a,b\n".encode("utf-16-be"), None, "UTF-16"),
        (TEXT.encode("utf-16-le"), "utf-16", "such as utf-16-le"),
        (TEXT.encode("utf-8-sig"), "cp1252", "marked as UTF-8"),
        (lzma.compress(TEXT.encode()), None, "binary, packed"),
    ],
    ids=range(7),
)
def test_a_file_in_another_encoding_is_never_misread(tmp_path, data, named, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(InputError, match="f:1: .*" + message):
        read_text(tmp_path / "f", named, named_by="--encoding")


def test_a_dot_env_that_powershell_wrote_is_refused_with_the_remedy(tmp_path, monkeypatch):
    (tmp_path / ".env").write_bytes("DRIFTBELL_MODEL=café\r\n".encode("utf-16"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"\.env:1: .*UTF-16; save it as UTF-8$"):
        load_settings()
