"""Uses redis-py's Lock as programs_test.go tells it to."""

import asyncio
import sys

import redis
import redis.asyncio
from redis.exceptions import LockNotOwnedError, RedisError

style, host, port = sys.argv[1:]
client = (redis.asyncio.Redis if style == "async" else redis.Redis)(host=host, port=int(port))
finish = asyncio.new_event_loop().run_until_complete if style == "async" else lambda result: result
locks = {}


def perform(operation: str, name: str, seconds: float) -> bool:
    if operation == "extend":
        return finish(locks[name].extend(seconds, replace_ttl=True))
    if operation == "release":
        finish(locks[name].release())
        return True
    locks[name] = client.lock(name, timeout=seconds)
    return finish(locks[name].acquire(blocking=operation == "wait"))


for line in sys.stdin:
    operation, name, milliseconds = line.split()
    try:
        answer = "yes" if perform(operation, name, int(milliseconds) / 1000) else "no"
    except LockNotOwnedError:
        answer = "no"
    except RedisError as error:
        answer = repr(error)
    print(answer, flush=True)
