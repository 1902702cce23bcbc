import asyncio
from importlib import resources
from pathlib import Path

import pytest
import redis
import redis.asyncio

import tenure
from tenure.fence.redis import AsyncFence, Fence, key, mark_key


@pytest.fixture
def url(server_address):
    return "redis://" + server_address("TENURE_TEST_REDIS")


@pytest.fixture
def db(url, name):
    with redis.Redis.from_url(url) as db:
        db.delete(mark_key(name), key(name, "n"))
        yield db


@pytest.mark.parametrize("script", ["postgres.sql", "guard.lua", "command.lua"])
def test_the_scripts_are_those_of_the_go_fences(script):
    original = Path(__file__).parents[3] / "internal/client/fencescript" / script
    assert resources.files("tenure.fence").joinpath(script).read_bytes() == original.read_bytes(), f"copy {original}"


def test_keys_are_spelt_as_in_go():
    assert (mark_key("a{b}%"), key("a{b}%", "n")) == ("tenure:fence:{a%7Bb%7D%25}", "{a%7Bb%7D%25}:n")


def test_an_old_holder_is_refused(db, name):
    n, old = key(name, "n"), Fence.advance(db, name, 2**53 - 1)
    assert old.execute("INCRBY", n, 2) == 2
    new = Fence.advance(db, name, 2**53)
    db.script_flush()
    for attempt in (lambda: old.execute("INCR", n), lambda: old.eval("return 1"), lambda: Fence.advance(db, name, 9)):
        with pytest.raises(tenure.StaleTokenError, match="older"):
            attempt()
    assert new.eval("return {redis.call('INCRBY', KEYS[1], ARGV[1]), #KEYS, #ARGV}", [n], [5]) == [7, 1, 1]


def test_an_old_holder_is_refused_with_asyncio(db, url, name):
    async def scenario():
        async with redis.asyncio.Redis.from_url(url) as client:
            old = await AsyncFence.advance(client, name, 9)
            assert await old.execute("INCR", key(name, "n")) == 1
            Fence.advance(db, name, 10)
            with pytest.raises(tenure.StaleTokenError):
                await old.eval("return 1")

    asyncio.run(scenario())


def test_a_client_that_would_not_run_the_check_is_refused(db, name):
    for client in (db.pipeline(), redis.asyncio.Redis()):
        with pytest.raises(tenure.InvalidError, match="give a redis"):
            Fence.advance(client, name, 1)


def test_a_mark_that_is_no_token_is_named(db, name):
    db.set(mark_key(name), "x")
    with pytest.raises(tenure.InvalidError, match="tenure:fence"):
        Fence.advance(db, name, 1)
