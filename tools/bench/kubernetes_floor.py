"""What no client can beat: requests that were prepared beforehand, sent concurrently, with no reply decoded.

Run as a script, with a file that lists each phase's [path, body] pairs, and the number of connections.
"""

import asyncio
import json
import os
import re
import ssl
import sys
from urllib.parse import urlsplit


async def send(streams, requests):
    reader, writer = streams
    for request in requests:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 20"):
            sys.exit(head.decode())
        length = re.search(rb"Content-Length: (\d+)", head)
        await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))


async def main(phases_file, connections):
    with open(os.environ["KUBECONFIG"]) as config_file, open(phases_file) as file:
        config, phases = json.load(config_file), json.load(file)
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    url, tls = urlsplit(cluster["server"]), ssl.create_default_context(cafile=cluster["certificate-authority"])
    headers = f"Host: {url.netloc}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/apply-patch+yaml"
    opened = await asyncio.gather(
        *(asyncio.open_connection(url.hostname, url.port, ssl=tls) for _ in range(connections))
    )
    for phase in phases:
        requests = iter(
            [
                f"PATCH {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                for path, body in phase
            ]
        )
        await asyncio.gather(*(send(streams, requests) for streams in opened))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
