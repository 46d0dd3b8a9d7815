"""Fills the chat room at the given URL, and checks that all hear everything in one order."""

import asyncio
import sys

import websockets

MEMBERS, LINES = 20, 10


async def talk(number, member):
    for line in range(LINES):
        await member.send(f"{number}: línea {line}")
    return [await member.recv() for _ in range(MEMBERS * LINES)]


async def main(url):
    members = [await websockets.connect(url) for _ in range(MEMBERS)]
    for member in members:
        await (await member.ping())  # The answer shows that it is in the room.
    heard = await asyncio.gather(*(talk(*pair) for pair in enumerate(members)))
    said = {f"{number}: línea {line}" for number in range(MEMBERS) for line in range(LINES)}
    assert set(heard[0]) == said
    assert all(other == heard[0] for other in heard)
    for member in members:
        await member.close()
        assert member.close_code == 1000, member.close_code


asyncio.run(main(sys.argv[1]))
