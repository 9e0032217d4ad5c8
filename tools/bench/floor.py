"""The floor: a command's provider calls with no engine, which no change to the engine could beat.

`record FILE ARGUMENTS` runs Berm and notes each call; `replay FILE PARALLELISM` sends the same bytes in the same
order, through the same launcher and gRPC library, as fast as the parallelism allows. Dependencies are ignored.
"""

import marshal
import os
import sys


def record(path, arguments):
    from berm.cli.main import main
    from berm.providers.plugin.connection import Connection
    from berm.providers.plugin.protocol import describe_call

    calls, send = [], Connection.call

    async def noting(self, name, fields):
        method, request, _ = describe_call(self.version, name)
        calls.append((id(self), self.process.executable, method, request.encode(fields)))
        return await send(self, name, fields)

    Connection.call = noting
    sys.setrecursionlimit(10_000)
    status = main(arguments, dict(os.environ))
    with open(path, "wb") as file:
        marshal.dump(calls, file)
    return status


def replay(path, parallelism):
    from berm.providers.plugin.launch import Launcher

    with open(path, "rb") as file:
        calls = marshal.load(file)
    launcher = Launcher(".", os.environ)
    processes = {key: launcher.take(executable) for key, executable in dict(call[:2] for call in calls).items()}

    import asyncio

    from berm.providers.plugin.connection import Connection

    async def send_all():
        channels = {key: (await Connection.open(process))._connected() for key, process in processes.items()}
        methods = {(key, method): channels[key].unary_unary(method) for key, method in {call[::2] for call in calls}}
        setting_up = [call for call in calls if "Resource" not in call[2] and "DataSource" not in call[2]]
        for key, _, method, request in setting_up:
            await methods[key, method](request)
        pending = (call for call in calls if "Resource" in call[2] or "DataSource" in call[2])

        async def work():
            for key, _, method, request in pending:
                await methods[key, method](request)

        await asyncio.gather(*(work() for _ in range(parallelism)))
        launcher.close()
        os._exit(0)

    asyncio.run(send_all())


if __name__ == "__main__":
    mode, path, *rest = sys.argv[1:]
    sys.exit(record(path, rest) if mode == "record" else replay(path, int(rest[0])))
