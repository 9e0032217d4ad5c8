"""Archives stay inside their folder and their limits."""

import gzip
import io
import tarfile
import zipfile

import pytest

from berm.diagnostics import BermError
from berm.install import archives
from tests.install.servers import sha256, tarred, zipped

SYMBOLIC, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE


def unpack(tmp_path, extension, content):
    (tmp_path / "archive").write_bytes(content)
    return archives.unpack(tmp_path / "archive", extension, tmp_path / "out")


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_unpacks_files_and_inner_links(tmp_path, compression):
    files = {"./a/b": "text", "soft": (SYMBOLIC, "a/b"), "hard": (HARD, "./a/b")}
    assert unpack(tmp_path, "tar", tarred(files, compression)) == dict.fromkeys(("a/b", "hard"), sha256(b"text"))
    assert [(tmp_path / "out" / name).read_text() for name in ("soft", "hard")] == ["text", "text"]


REFUSED = {
    "zip parent": ("zip", zipped({"a/../../escaped": "x"})),
    "tar parent": ("tar", tarred({"../escaped": "x"})),
    "link out": ("tar", tarred({"a": (SYMBOLIC, "..")})),
    "link made through a link": ("tar", tarred({"a": (SYMBOLIC, ".."), "a/escaped": (SYMBOLIC, "x")})),
    "link bent by a later link": ("tar", tarred({"a": (SYMBOLIC, "b/.."), "b": (SYMBOLIC, ".")})),
    "file through a link": ("tar", tarred({"a": (SYMBOLIC, ".."), "a/escaped": "x"})),
    "file where a folder is": ("zip", zipped({"a/b": "x", "a": "x"})),
    "hard link out": ("tar", tarred({"a": (HARD, "../archive")})),
    "pipe": ("tar", tarred({"a": (tarfile.FIFOTYPE, "")})),
    "cut zip": ("zip", zipped({"a": "x"})[:-9]),
    "cut tar": ("tar", tarred({"a": "x" * 9000})[:-40]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refuses(tmp_path, case):
    with pytest.raises(BermError, match="Invalid archive"):
        unpack(tmp_path, *REFUSED[case])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "out"]


def test_refuses_an_absolute_name(tmp_path):
    with pytest.raises(BermError, match="outside its folder"):
        unpack(tmp_path, "zip", zipped({str(tmp_path / "escaped"): "x"}))
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_UNPACKED_BYTES", 15), ("MAX_ENTRIES", 1)])
def test_stops_at_a_limit(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(BermError, match="unpacks to over"):
        unpack(tmp_path, "zip", zipped({"a": "x" * 10, "b": "x" * 10}))
    assert list((tmp_path / "out").iterdir()) == []


def header(kind, size):
    member = tarfile.TarInfo("a")
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


def with_bzip2():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a", "x")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("extension", "content", "message"),
    [
        ("tar", header(tarfile.REGTYPE, 1 << 40), "over 1 GB"),
        ("tar", gzip.compress(header(tarfile.GNUTYPE_LONGNAME, 1 << 33) + bytes(2 << 20)), "list of entries is larger"),
        ("tar", gzip.compress(header(tarfile.XHDTYPE, 1 << 33) + bytes(2 << 20)), "list of entries is larger"),
        ("tar", tarred({f"{top}/" + "a/" * 2000: "" for top in range(60)}), "100,000 files"),
        ("tar", b"BZh9 not really", "damaged"),
        ("zip", with_bzip2(), "another method than deflate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bomb_is_refused_before_anything_is_written(tmp_path, extension, content, message):
    with pytest.raises(BermError, match=message):
        unpack(tmp_path, extension, content)
    assert list((tmp_path / "out").iterdir()) == []
