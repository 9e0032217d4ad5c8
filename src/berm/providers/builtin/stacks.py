"""What the providers of stacks share: one flat resource type, and a blocking SDK whose calls each get a thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from berm.diagnostics import BermError, error
from berm.model.host import DEFAULT_PARALLELISM, Host
from berm.model.providers import ProviderLost, Remote, Reply
from berm.model.schemas import Block
from berm.model.state import StoredObject
from berm.providers.builtin.base import InProcessProvider
from berm.providers.refusals import refusal, written_by_newer_provider
from berm.providers.schema_documents import Document, DocumentSchema
from berm.values.core import BadValue
from berm.values.json_codec import from_json

_SHORTEST_SOUGHT = 4


def stack_schema(type_name: str, attributes: Mapping[str, tuple[Any, str, str]]) -> tuple[Document, Block]:
    """Each attribute is given as its type, its flags with spaces between, and its description."""
    described = {
        name: {"type": of, "description": description, **dict.fromkeys(flags.split(), True)}
        for name, (of, flags, description) in attributes.items()
    }
    document: Document = {
        "provider": {"version": 0, "block": {}},
        "resource_schemas": {type_name: {"version": 0, "block": {"attributes": described}}},
    }
    schema = DocumentSchema(document).resource("managed", type_name)
    assert schema
    return document, schema.block


def check_adoption(name: str, held: int, lacking: int) -> None:
    """A stack is adopted by its name, which may have come from a directory's and so be a coincidence."""
    if lacking * 2 > held:
        detail = (
            f"A stack named {name} exists, and this template lacks {lacking} of its {held} resources. "
            "Choose another name with -stack, or take it over with berm import."
        )
        raise error("Stack name is taken", detail)


def repeats_secret(output: Any, secrets: Iterable[Any]) -> bool:
    """A secret can reach an output through a resource, which the template's text does not show."""
    sought = [each for each in texts_in(list(secrets)) if len(each) >= _SHORTEST_SOUGHT]
    return any(secret in text for text in texts_in(output) for secret in sought)


def texts_in(plain: Any) -> Iterator[str]:
    if isinstance(plain, str):
        yield plain
    elif isinstance(plain, dict | list):
        for item in plain.values() if isinstance(plain, dict) else plain:
            yield from texts_in(item)


class StackProvider(InProcessProvider):
    block: Block

    def __init__(self, host: Host) -> None:
        self._host = host
        self._threads = ThreadPoolExecutor((host.parallelism or DEFAULT_PARALLELISM) + 1)

    async def _in_thread(self, work: Callable[..., Reply], *arguments: Any) -> Reply:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
        except ProviderLost:
            raise
        except BermError as failure:
            return Reply(diagnostics=failure.diagnostics)

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        if stored.schema_version:
            return written_by_newer_provider(type_name.partition("_")[0], type_name)
        try:
            return Reply(Remote(from_json(stored.attributes, self.block.type)))
        except BadValue as failure:
            return refusal("Invalid resource in state", f"The stored {type_name} cannot be read: {failure}.")
