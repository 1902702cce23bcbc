"""Carries out the core's conversations, on a bounded number of connections."""

import asyncio
import dataclasses
from typing import TypeVar

from .._core import wire
from .._core.conversation import Answer, Conversation, Send
from .._core.wire import Refusal
from . import clock
from .transport import Transport

T = TypeVar("T")

# With the renewer's, these keep a client's connections to a node below the usual limit on open files.
MAX_BRIEF_CALLS = 32
MAX_WAITING_CALLS = 64
# The longest pause of a waiter or a watch that has no connection to wait on. A place in line is kept for twice this.
LONGEST_REST = 0.25


class Caller:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._brief = asyncio.Semaphore(MAX_BRIEF_CALLS)
        # Releases have their own, so that a crowd of claims cannot hold up the one for which it waits.
        self._releases = asyncio.Semaphore(MAX_BRIEF_CALLS)
        self._waiting = asyncio.Semaphore(MAX_WAITING_CALLS)

    async def converse(self, conversation: Conversation[T]) -> T:
        try:
            send = next(conversation)
            while True:
                send = conversation.send(await self._send(send))
        except StopIteration as end:
            result: T = end.value
            return result

    async def _send(self, send: Send[T]) -> Answer[T]:
        if send.pause:
            await asyncio.sleep(send.pause)
        if refusal := await self._transport.greet(send.deadline):
            return Answer(refusal, clock.now(), clock.now())
        if not send.call.wait:
            return await self._in_turn(self._releases if send.call.method == "Release" else self._brief, send)
        if not self._waiting.locked():
            return await self._in_turn(self._waiting, send)
        # There is no connection to wait on, so ask briefly, and spend the time here instead.
        brief = dataclasses.replace(send.call, body=send.call.body | {"wait": wire.duration(0.001)}, wait=0.001)
        answer = await self._in_turn(self._brief, dataclasses.replace(send, call=brief))
        if send.call.method == "Poll" or (isinstance(answer.reply, Refusal) and answer.reply.code == "aborted"):
            await asyncio.sleep(min(send.call.wait / 6, LONGEST_REST))
        return dataclasses.replace(answer, now=clock.now())

    async def _in_turn(self, turns: asyncio.Semaphore, send: Send[T]) -> Answer[T]:
        arrived = clock.now()
        async with turns:
            sent = clock.now()
            queued = max(self._transport.router.answered_at - arrived, 0.0)
            deadline = send.deadline + queued
            reply = await self._transport.call(send.call, deadline) if sent < deadline else wire.NO_ANSWER
        return Answer(reply, sent, clock.now(), queued)
