"""Says a word in the room at the given URL, then stops the given process, and expects to be told that it is going away."""

import asyncio
import os
import signal
import sys

import websockets


async def main(url, server):
    member = await websockets.connect(url)
    await member.send(b"\xffhello")
    assert await member.recv() == b"\xffhello"
    os.kill(server, signal.SIGTERM)
    await member.wait_closed()
    assert member.close_code == 1001, member.close_code


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
