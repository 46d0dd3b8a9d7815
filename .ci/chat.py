"""Fills the chat room at the given URL, and checks that all hear everything in one order, even one that lags and pings."""

import asyncio
import sys

import websockets

MEMBERS, LINES = 20, 10


async def talk(number, member):
    for line in range(LINES):
        await member.send(f"{number}: línea {line}")
    return [await member.recv() for _ in range(MEMBERS * LINES)]


async def lag(url):
    """The room says more than the sockets hold. One member reads that slowly, and pings all the while."""
    speaker, laggard = await websockets.connect(url), await websockets.connect(url, max_queue=1)
    speeches = [f"{number:05}" * 13_000 for number in range(300)]
    for speech in speeches:
        await speaker.send(speech)
        assert await speaker.recv() == speech
    pongs = []
    for speech in speeches:
        pongs.append(await laggard.ping())
        assert await laggard.recv() == speech
        await asyncio.sleep(0.002)
    await asyncio.gather(*pongs)
    await speaker.send("x" * (64 << 10 | 1))
    await speaker.wait_closed()
    await laggard.close()
    assert (speaker.close_code, laggard.close_code) == (1009, 1000)


async def main(url):
    await lag(url)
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
