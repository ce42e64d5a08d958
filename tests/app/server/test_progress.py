import asyncio
from concurrent.futures import Future

import pytest

from torchlint.app.server.progress import Indicator

pytestmark = pytest.mark.asyncio


class Client:
    def __init__(self):
        self.told = asyncio.Queue()

    async def create_async(self, token):
        self.told.put_nowait("create")

    def begin(self, token, value):
        self.told.put_nowait(value.kind)

    end = begin

    async def next(self):
        return await asyncio.wait_for(self.told.get(), 60)


async def test_slow_work_shares_one_sign_until_all_of_it_is_done():
    client, first, second = Client(), Future(), Future()
    indicator = Indicator(client, patience=0)
    indicator.follow(first)
    assert (await client.next(), await client.next()) == ("create", "begin")
    indicator.follow(second)
    first.set_result(None)
    second.cancel()
    assert await client.next() == "end"
    assert client.told.empty()


async def test_quick_work_shows_nothing():
    client, work, before = Client(), Future(), asyncio.all_tasks()
    Indicator(client).follow(work)
    await asyncio.sleep(0)
    work.set_result(None)
    await asyncio.gather(*asyncio.all_tasks() - before)
    assert client.told.empty()
