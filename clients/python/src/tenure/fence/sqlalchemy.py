"""Fences transactions in PostgreSQL, through SQLAlchemy 2.

    fence = Fence.advance(engine, lease.name, lease.fence_token)
    with fence.transaction(engine) as conn:
        conn.execute(update(invoices).values(state="sent"))

For the ORM, open `Session(conn)` inside the block.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, text
from sqlalchemy.exc import DBAPIError

from .._core.valid import Duration
from .._errors import InvalidError
from ._postgres import INSTALL, Statements, raise_unless_retryable

if TYPE_CHECKING:  # It needs greenlet, which a blocking program may lack.
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

__all__ = ["AsyncFence", "Fence"]

_PLACEHOLDER = ":{}"


def _sqlstate(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)  # The second is psycopg2's.


def _install(conn: Connection) -> None:
    with conn.execution_options(isolation_level="READ COMMITTED").begin():
        conn.exec_driver_sql(INSTALL, execution_options={"no_parameters": True})


def _advance(conn: Connection, statements: Statements) -> None:
    conn.execution_options(isolation_level="AUTOCOMMIT")
    sql = statements.advance
    while True:
        try:
            conn.execute(text(sql), statements.parameters)
        except DBAPIError as error:
            sql = statements.after_failure(error, _sqlstate(error))
            continue
        if sql == statements.advance:
            return
        sql = statements.advance


def _check(conn: Connection, statements: Statements) -> None:
    driver = conn.connection.dbapi_connection
    if driver and conn.dialect.detect_autocommit_setting(driver):
        raise InvalidError("the engine is in AUTOCOMMIT, where a check protects nothing: give another isolation_level")
    conn.execute(text(statements.check), statements.parameters)


class Fence:
    """One tenure's access to a database. `advance` makes one."""

    def __init__(self, statements: Statements) -> None:
        self._statements = statements

    @staticmethod
    def install(engine: Engine) -> None:
        """Creates the fence's tables and functions in the current schema, or upgrades them and keeps the marks."""
        with engine.connect() as conn:
            _install(conn)

    @classmethod
    def advance(cls, engine: Engine, name: str, token: int, *, evict_after: Duration | None = None) -> Fence:
        """Raises the name's mark to `token`, so that older holders are refused, or raises StaleTokenError.

        It waits for their open transactions. After `evict_after` it ends their sessions, which rolls those back.
        """
        statements = Statements(name, token, evict_after, _PLACEHOLDER)
        with engine.connect() as conn:
            _advance(conn, statements)
        return cls(statements)

    @contextlib.contextmanager
    def transaction(self, engine: Engine) -> Iterator[Connection]:
        """Is like `engine.begin()`, but no newer holder can begin until the transaction has ended.

        If the token is stale it raises StaleTokenError, and the block does not run.
        """
        checked = False
        while not checked:
            try:
                with engine.begin() as conn:
                    _check(conn, self._statements)
                    checked = True
                    yield conn
            except DBAPIError as error:
                if checked:
                    raise
                raise_unless_retryable(error, _sqlstate(error))


class AsyncFence:
    """Is `Fence` for an AsyncEngine."""

    def __init__(self, statements: Statements) -> None:
        self._statements = statements

    @staticmethod
    async def install(engine: AsyncEngine) -> None:
        async with engine.connect() as conn:
            await conn.run_sync(_install)

    @classmethod
    async def advance(
        cls, engine: AsyncEngine, name: str, token: int, *, evict_after: Duration | None = None
    ) -> AsyncFence:
        statements = Statements(name, token, evict_after, _PLACEHOLDER)
        async with engine.connect() as conn:
            await conn.run_sync(_advance, statements)
        return cls(statements)

    @contextlib.asynccontextmanager
    async def transaction(self, engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
        checked = False
        while not checked:
            try:
                async with engine.begin() as conn:
                    await conn.run_sync(_check, self._statements)
                    checked = True
                    yield conn
            except DBAPIError as error:
                if checked:
                    raise
                raise_unless_retryable(error, _sqlstate(error))
