"""Run a server inside a network namespace, and relay to it what arrives on a socket that was opened outside.

Usage: unshare --net --map-root-user python relay.py SOCKET_FD PORT COMMAND...
"""

import asyncio
import fcntl
import signal
import socket
import struct
import sys
from contextlib import closing, suppress

SET_FLAGS, UP = 0x8914, 1


async def copy(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(2**20):
            writer.write(data)
            await writer.drain()


async def main(listener, port, *command):
    async def relay(reader, writer):
        with closing(writer), suppress(ConnectionError):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", int(port), limit=2**22)
            await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    process = await asyncio.create_subprocess_exec(*command)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, process.terminate)
    await asyncio.start_server(relay, sock=socket.socket(fileno=int(listener)))
    await process.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
