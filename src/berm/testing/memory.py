"""A test's state, which lives only as long as its file runs."""

from __future__ import annotations

from berm.model.state import Intent, Outcome, Recording, State


class MemoryStore:
    """It is its own `Recording`, so `state` is current even if an apply ends in an exception."""

    id = "test"

    def __init__(self) -> None:
        self.state = State()
        self._history: dict[str, bytes] = {}

    def read(self) -> State:
        return self.state.copy()

    def write(self, state: State) -> None:
        self.state = state.copy()

    async def begin(self, state: State) -> Recording:
        self.write(state)
        return self

    async def intend(self, intent: Intent) -> None:
        self.state.take(intent)

    def record(self, outcome: Outcome) -> None:
        self.state.take(outcome)

    async def finish(self) -> None:
        """There is nothing to make durable."""

    def add_history(self, run_id: str, document: bytes) -> None:
        self._history[run_id] = document

    def history_ids(self) -> list[str]:
        return list(self._history)

    def read_history(self, run_id: str) -> bytes:
        return self._history[run_id]
