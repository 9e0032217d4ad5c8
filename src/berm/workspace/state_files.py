"""`-state`, `-state-out` and `-backup`: local state that is read, written and backed up where the user chose."""

from __future__ import annotations

from pathlib import Path

from berm.store.backends.local import LocalBackend, LocalSlot
from berm.store.files import read_file, write_file

NO_BACKUP = "-"


class ChosenFiles(LocalBackend):
    """Every workspace is the same files."""

    def __init__(self, root: Path, source: str, destination: str = "", backup: str = "") -> None:
        self._slot = _ChosenSlot(root / source, root / (destination or source))
        if backup:
            self._slot.backup = None if backup == NO_BACKUP else root / backup
        super().__init__(root / source, root / "terraform.tfstate.d")

    def slot(self, workspace: str) -> LocalSlot:
        return self._slot

    def fill_destination(self) -> None:
        """After a run that changed nothing, the destination must still hold the state."""
        self._slot.fill()


class _ChosenSlot(LocalSlot):
    def __init__(self, source: Path, destination: Path) -> None:
        super().__init__(destination)
        self.backup: Path | None = Path(self.backup_location)
        self._unwritten_source = None if source.resolve() == destination.resolve() else source

    def read(self) -> bytes | None:
        return read_file(self._unwritten_source) if self._unwritten_source else super().read()

    def write(self, data: bytes) -> None:
        super().write(data)
        self._unwritten_source = None

    def fill(self) -> None:
        if self._unwritten_source and (data := self.read()):
            self.write(data)

    def read_backup(self) -> bytes | None:
        return read_file(self.backup) if self.backup and not self._unwritten_source else None

    def write_backup(self, data: bytes) -> None:
        if self.backup:
            write_file(self.backup, data)
