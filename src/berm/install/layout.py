"""Where installed providers are, and which of them are already known to match the lock file.

The command line asks this before its heavy imports, to start providers early, so next to nothing is imported here.
"""

import os
from collections.abc import Sequence
from zlib import crc32

from berm.lang.regular_files import open_regular

LOCK_FILE = ".terraform.lock.hcl"
_MAX_RECORD_BYTES = 32 << 20
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i386": "386", "i686": "386", "armv6l": "arm", "armv7l": "arm"}

PathLike = str | os.PathLike[str]


def current_platform() -> str:
    system = os.uname()
    return f"{system.sysname.lower()}_{_ARCHITECTURES.get(system.machine, system.machine)}"


def default_cache_directory() -> str:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("BERM_CACHE_DIR") or os.path.join(shared, "berm")


def package_directory(data_directory: PathLike, source: str, version: str) -> str:
    return os.path.join(os.path.abspath(data_directory), "providers", source, version, current_platform())


def find_executable(package: PathLike, provider_type: str) -> str | None:
    """The provider's program in an unpacked package, chosen as the peers choose it."""
    prefix = f"terraform-provider-{provider_type}"
    try:
        names = sorted(os.listdir(package))
    except OSError:
        return None
    for name in names:
        path = os.path.join(package, name)
        if name.startswith(prefix) and name[len(prefix) :][:1] in ("", "_", ".") and os.path.isfile(path):
            return path
    return None


def package_files(package: PathLike) -> list[tuple[str, os.stat_result]]:
    """Every file in a package, by relative name and in order. Links are followed."""
    files = []
    with os.scandir(package) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                files += [(f"{entry.name}/{name}", status) for name, status in package_files(entry.path)]
            else:
                files.append((entry.name, entry.stat()))
    return sorted(files)


def identity(files: list[tuple[str, os.stat_result]]) -> str:
    """Changes whenever the files may have. It includes the change time, which no program can set back."""
    return ascii([(name, s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files])


def record_path(cache_directory: PathLike, files: list[tuple[str, os.stat_result]]) -> str:
    """Named by inode and not by path, so that every link to one package shares the record."""
    status = files[0][1]
    return os.path.join(cache_directory, "checksums-v1", f"{status.st_dev}-{status.st_ino}")


def record_content(lines: Sequence[str]) -> bytes:
    """A file of the cache ends with a checksum of its lines."""
    content = os.fsencode("\n".join(lines))
    return b"%s\n%08x" % (content, crc32(content))


def read_record(path: PathLike) -> list[str]:
    """Empty if it is missing or damaged, or if another user could have written it."""
    try:
        with open(path, "rb") as record:
            status, content = os.fstat(record.fileno()), record.read(_MAX_RECORD_BYTES)
    except OSError:
        return []
    lines = os.fsdecode(content).split("\n")[:-1]
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    return lines if is_private and record_content(lines) == content else []


def remembered_hashes(cache_directory: PathLike, files: list[tuple[str, os.stat_result]]) -> list[str]:
    """The checksums computed earlier for exactly these files."""
    lines = read_record(record_path(cache_directory, files)) if files else []
    return lines[1:] if lines[:1] == [identity(files)] else []


def installed_executables(
    data_directory: PathLike, cache_directory: PathLike | None = None, root: PathLike = "."
) -> list[str]:
    """The locked providers' programs that are safe to start without hashing them. It never raises."""
    executables = []
    for source, version, hashes in scan_lock_file(os.path.join(root, LOCK_FILE)):
        package = package_directory(data_directory, source, version)
        try:
            remembered = remembered_hashes(cache_directory or default_cache_directory(), package_files(package))
        except (OSError, ValueError):
            continue
        executable = find_executable(package, source.rpartition("/")[2])
        if executable and not hashes.isdisjoint(remembered):
            executables.append(executable)
    return executables


def scan_lock_file(path: str) -> list[tuple[str, str, set[str]]]:
    """Understands only the layout that tools write. A provider that it misses is merely started later."""
    try:
        with open_regular(path) as file:
            text = file.read(_MAX_RECORD_BYTES).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError):
        return []
    if "/*" in text:
        return []
    entries = []
    for block in f"\n{text}".split('\nprovider "')[1:]:
        source = block.partition('"')[0]
        lines = [line.split('"') for line in block.partition("\n}")[0].split("\n") if line.count('"') == 2]
        versions = [value for before, value, _ in lines if before.split() == ["version", "="]]
        if len(versions) == 1 and ".." not in source + versions[0] and not source.startswith("/"):
            entries.append((source, versions[0], {value for before, value, _ in lines if not before.strip()}))
    return entries
