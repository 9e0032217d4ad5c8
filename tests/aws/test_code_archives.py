import io
import os
import zipfile

from berm.aws import archives


def packed(path):
    content = io.BytesIO()
    archives.write_zip(path, content, archives.LEFT_OUT)
    return archives.digest(path), content.getvalue()


def test_only_names_content_and_executable_bits_matter(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/back").symlink_to(tmp_path)
    for name in ("lib/b.py", "a.py"):
        (tmp_path / name).write_text(name)
    first = packed(tmp_path)
    assert zipfile.ZipFile(io.BytesIO(first[1])).namelist() == ["a.py", "lib/b.py"]

    os.utime(tmp_path / "a.py", (0, 0))
    (tmp_path / "a.py").chmod(0o600)
    for name in ("terraform.tfstate", "terraform.tfstate.backup", "prod.tfvars", "tfplan"):
        (tmp_path / name).write_text("secret")
    assert packed(tmp_path) == first

    (tmp_path / "a.py").chmod(0o700)
    assert packed(tmp_path)[0] != first[0]
