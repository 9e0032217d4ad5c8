"""A loopback relay that delays what clients send, as the way to a real cluster does."""

import asyncio
import contextlib
import threading

from tests.lab.servers import LOOPBACK


@contextlib.contextmanager
def delayed(port, seconds):
    """Yield a port that leads to `port`. Each round trip takes `seconds` longer, and connecting costs one."""
    loop = asyncio.new_event_loop()

    async def relay(from_client, to_client):
        await asyncio.sleep(seconds)
        from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(_copy(from_client, to_server, seconds), _copy(from_server, to_client, 0))

    listener = loop.run_until_complete(asyncio.start_server(relay, LOOPBACK, 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(listener.close)


async def _copy(source, sink, seconds):
    """Each piece is delayed from its own arrival, so none waits behind another, and none rides along early."""
    pieces = asyncio.Queue()
    loop = asyncio.get_running_loop()

    async def deliver():
        while piece := await pieces.get():
            await asyncio.sleep(piece[0] - loop.time())
            sink.write(piece[1])
        sink.close()

    delivering = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await source.read(1 << 20):
            pieces.put_nowait((loop.time() + seconds, data))
    pieces.put_nowait(None)
    await delivering
