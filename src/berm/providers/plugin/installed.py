"""One installed provider binary: its schema, its processes and its functions."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from berm.diagnostics import BermError, Diagnostics
from berm.model.providers import Provider
from berm.providers.plugin.launch import Launcher
from berm.providers.plugin.replies import read_diagnostics, read_value
from berm.providers.plugin.schema_cache import SchemaCache, binary_identity
from berm.providers.plugin.schemas import PackedSchema
from berm.providers.schema_documents import DocumentSchema
from berm.values.core import BadValue, Value
from berm.values.msgpack_codec import encode

if TYPE_CHECKING:
    from berm.providers.plugin.connection import Connection


class InstalledPlugin:
    """gRPC is imported only once a process is starting, so that the two overlap."""

    def __init__(self, executable: Path, launcher: Launcher, cache: SchemaCache, is_utility: bool) -> None:
        """A utility provider keeps nothing between calls, so its process can be replaced at any time."""
        self._is_utility = is_utility
        self._executable = executable
        self._launcher = launcher
        self._cache = cache
        self._loading = asyncio.Lock()
        self._schema: DocumentSchema | None = None
        self._failure: BermError | None = None
        self._capabilities: dict[str, int] = {}
        self._connections: list[Connection] = []
        self._spare: Connection | None = None
        """Started for the schema or a function, and still unconfigured."""
        self._results: dict[tuple[str, tuple[bytes, ...]], Value] = {}

    async def schema(self) -> DocumentSchema:
        if self._schema is not None:
            return self._schema
        async with self._loading:
            if self._failure is not None:
                raise BermError(*self._failure.diagnostics)
            if self._schema is None:
                try:
                    packed = await self._load()
                except BermError as failure:
                    self._failure = failure
                    raise
                self._capabilities = packed.capabilities
                self._schema = DocumentSchema(packed.document())
            return self._schema

    async def _load(self) -> PackedSchema:
        identity = binary_identity(self._executable)
        packed = self._cache.load(identity) if identity else None
        if packed is None:
            packed = await self._fetch()
            if identity and identity == binary_identity(self._executable):
                self._cache.save(identity, packed)
        return packed

    async def _fetch(self) -> PackedSchema:
        connection = await self._connect()
        from berm.providers.plugin.connection import Unimplemented

        reply = await connection.call("GetProviderSchema", {})
        Diagnostics(read_diagnostics(reply)).raise_errors()
        with suppress(Unimplemented):
            reply |= await connection.call("GetResourceIdentitySchemas", {})
            Diagnostics(read_diagnostics(reply)).raise_errors()
        connection.asked_for_schema = True
        self._spare = connection
        return PackedSchema.from_reply(connection.version, reply)

    async def _connect(self) -> Connection:
        process = self._launcher.take(self._executable)
        from berm.providers.plugin.connection import Connection

        connection = await Connection.open(process)
        self._connections.append(connection)
        return connection

    def _needs_schema_call(self, connection: Connection) -> bool:
        """Some providers set themselves up only when they are asked for their schema."""
        return not connection.asked_for_schema and not self._capabilities.get("schema_optional")

    async def start(self) -> Provider:
        schema = await self.schema()
        connection = await self._unconfigured()
        from berm.providers.plugin.provider import PluginProvider
        from berm.providers.plugin.relay import Relay

        line = Relay(connection, self._unconfigured) if self._is_utility else connection
        return PluginProvider(line, schema, self._capabilities, self._is_utility)

    async def _unconfigured(self) -> Connection:
        spare, self._spare = self._spare, None
        connection = spare if spare and spare.alive else await self._connect()
        if self._needs_schema_call(connection):
            await connection.call("GetProviderSchema", {})
            connection.asked_for_schema = True
        return connection

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        function = self._schema.function(name) if self._schema else None
        if function is None:
            raise BadValue(f'the provider has no function "{name}"')
        extra = [function.variadic] * (len(arguments) - len(function.parameters)) if function.variadic else []
        if len(arguments) != len(parameters := [*function.parameters, *extra]):
            raise BadValue(f"it takes {len(parameters)} arguments")
        sent = [encode(argument, parameter.type) for argument, parameter in zip(arguments, parameters, strict=True)]
        key = (name, tuple(sent))
        if key not in self._results:
            request = {"name": name, "arguments": [{"msgpack": data} for data in sent]}
            reply = self._any_connection().call_blocking("CallFunction", request)
            if (failure := reply.get("error")) is not None:
                raise BadValue(failure.get("text", ""), (failure["argument"],) if "argument" in failure else ())
            self._results[key] = read_value(reply.get("result"), function.returns)
        return self._results[key]

    def _any_connection(self) -> Connection:
        """Functions do not depend on a provider's configuration, so any running process will do."""
        connection = next((each for each in self._connections if each.alive), None)
        if connection is None:
            process = self._launcher.take(self._executable)
            from berm.providers.plugin.connection import Connection

            connection = self._spare = Connection.open_blocking(process)
            self._connections.append(connection)
        if self._needs_schema_call(connection):
            connection.call_blocking("GetProviderSchema", {})
            connection.asked_for_schema = True
        return connection

    async def close(self) -> None:
        while self._connections:
            await self._connections.pop().close()
