"""Fences transactions in PostgreSQL, through psycopg 3.

    fence = Fence.advance(conn, lease.name, lease.fence_token)
    with fence.transaction(conn):
        conn.execute("UPDATE invoices SET state = 'sent' WHERE id = %s", [invoice])

It is right at every isolation level, and keeps no session state, so it works behind a pooler in transaction mode.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from .._core.valid import Duration
from .._errors import InvalidError
from ._postgres import INSTALL, READ_COMMITTED, Statements, raise_unless_retryable

__all__ = ["AsyncFence", "Fence"]

Row = TypeVar("Row")

_PLACEHOLDER = "%({})s"


def _require_idle(conn: psycopg.Connection[Row] | psycopg.AsyncConnection[Row], kind: type) -> None:
    if not isinstance(conn, kind):
        raise InvalidError(f"conn is of type {type(conn).__name__}: give a psycopg.{kind.__name__}")
    # What the open transaction has read so far may be from before the fence.
    if conn.info.transaction_status not in (TransactionStatus.IDLE, TransactionStatus.UNKNOWN):
        raise InvalidError("the connection is in a transaction, and the fence must come first: commit or roll back")


class Fence:
    """One tenure's access to a database, over any of its connections. `advance` makes one."""

    def __init__(self, statements: Statements) -> None:
        self._statements = statements

    @staticmethod
    def install(conn: psycopg.Connection[Row]) -> None:
        """Creates the fence's tables and functions in the current schema, or upgrades them and keeps the marks."""
        _require_idle(conn, psycopg.Connection)
        with conn.transaction():
            conn.execute(READ_COMMITTED, prepare=False)
            conn.execute(INSTALL, prepare=False)

    @classmethod
    def advance(
        cls, conn: psycopg.Connection[Row], name: str, token: int, *, evict_after: Duration | None = None
    ) -> Fence:
        """Raises the name's mark to `token`, so that older holders are refused, or raises StaleTokenError.

        It waits for their open transactions. After `evict_after` it ends their sessions, which rolls those back.
        """
        statements = Statements(name, token, evict_after, _PLACEHOLDER)
        _require_idle(conn, psycopg.Connection)
        was_autocommit, conn.autocommit = conn.autocommit, True
        try:
            sql = statements.advance
            while True:
                try:
                    # A cursor of its own, since the connection's kind may take parameters in another form.
                    psycopg.Cursor(conn).execute(sql, statements.parameters, prepare=False)
                except psycopg.Error as error:
                    sql = statements.after_failure(error, error.sqlstate)
                    continue
                if sql == statements.advance:
                    return cls(statements)
                sql = statements.advance
        finally:
            if conn.info.transaction_status == TransactionStatus.IDLE:
                conn.autocommit = was_autocommit

    @contextlib.contextmanager
    def transaction(self, conn: psycopg.Connection[Row]) -> Iterator[None]:
        """Runs a block in a transaction, during which no newer holder can begin, and commits unless it raises.

        If the token is stale it raises StaleTokenError, and the block does not run.
        """
        _require_idle(conn, psycopg.Connection)
        checked = False
        while not checked:
            try:
                with conn.transaction():
                    psycopg.Cursor(conn).execute(self._statements.check, self._statements.parameters, prepare=False)
                    checked = True
                    yield
            except psycopg.Error as error:
                if checked:
                    raise
                raise_unless_retryable(error, error.sqlstate)


class AsyncFence:
    """Is `Fence` for a psycopg.AsyncConnection."""

    def __init__(self, statements: Statements) -> None:
        self._statements = statements

    @staticmethod
    async def install(conn: psycopg.AsyncConnection[Row]) -> None:
        _require_idle(conn, psycopg.AsyncConnection)
        async with conn.transaction():
            await conn.execute(READ_COMMITTED, prepare=False)
            await conn.execute(INSTALL, prepare=False)

    @classmethod
    async def advance(
        cls, conn: psycopg.AsyncConnection[Row], name: str, token: int, *, evict_after: Duration | None = None
    ) -> AsyncFence:
        statements = Statements(name, token, evict_after, _PLACEHOLDER)
        _require_idle(conn, psycopg.AsyncConnection)
        was_autocommit = conn.autocommit
        await conn.set_autocommit(True)
        try:
            sql = statements.advance
            while True:
                try:
                    await psycopg.AsyncCursor(conn).execute(sql, statements.parameters, prepare=False)
                except psycopg.Error as error:
                    sql = statements.after_failure(error, error.sqlstate)
                    continue
                if sql == statements.advance:
                    return cls(statements)
                sql = statements.advance
        finally:
            if conn.info.transaction_status == TransactionStatus.IDLE:
                await conn.set_autocommit(was_autocommit)

    @contextlib.asynccontextmanager
    async def transaction(self, conn: psycopg.AsyncConnection[Row]) -> AsyncIterator[None]:
        _require_idle(conn, psycopg.AsyncConnection)
        checked, statements = False, self._statements
        while not checked:
            try:
                async with conn.transaction():
                    await psycopg.AsyncCursor(conn).execute(statements.check, statements.parameters, prepare=False)
                    checked = True
                    yield
            except psycopg.Error as error:
                if checked:
                    raise
                raise_unless_retryable(error, error.sqlstate)
