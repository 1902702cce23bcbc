"""Each test runs on psycopg and SQLAlchemy, blocking and with asyncio."""

import asyncio
import contextlib
import inspect
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import Session

import tenure
from tenure.fence import psycopg as on_psycopg
from tenure.fence import sqlalchemy as on_sqlalchemy
from waiting import PATIENCE, eventually

NAME = "it's 100% :a {name}"
INSERT = "INSERT INTO ledger VALUES (1)"


@pytest.fixture
def url(server_address):
    return server_address("TENURE_TEST_POSTGRES")


@pytest.fixture
def admin(url):
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE ledger (n int)")
        yield conn


def engine_url(url):
    return sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")


class Database:
    """Gives the four fences one blocking face."""

    def __init__(self, kind, url, stack):
        self.loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        module = on_psycopg if "psycopg" in kind else on_sqlalchemy
        self.fences = module.AsyncFence if "async" in kind else module.Fence
        if module is on_psycopg:
            self.db = self.wait((psycopg.AsyncConnection if "async" in kind else psycopg.Connection).connect(url))
        else:
            self.db = (create_async_engine if "async" in kind else sqlalchemy.create_engine)(engine_url(url))
        stack.callback(lambda: self.wait(self.db.close() if module is on_psycopg else self.db.dispose()))

    def wait(self, result):
        return self.loop.run_until_complete(result) if inspect.isawaitable(result) else result

    def install(self):
        self.wait(self.fences.install(self.db))

    def advance(self, token, **options):
        return self.wait(self.fences.advance(self.db, NAME, token, **options))

    def write(self, fence, *statements):
        def execute(conn, sql):
            return conn.exec_driver_sql(sql) if conn else self.db.execute(sql)

        async def write_async():
            async with fence.transaction(self.db) as conn:
                for sql in statements:
                    await execute(conn, sql)

        if "Async" in self.fences.__name__:
            return self.wait(write_async())
        with fence.transaction(self.db) as conn:
            for sql in statements:
                execute(conn, sql)
        return None


@pytest.fixture(params=["psycopg", "async psycopg", "sqlalchemy", "async sqlalchemy"])
def db(request, url, admin):
    # The level at which a fence has most to get right.
    serializable = url + ("&" if "?" in url else "?") + "options=-cdefault_transaction_isolation%3Dserializable"
    with contextlib.ExitStack() as stack:
        yield Database(request.param, serializable, stack)


def rows(admin):
    return admin.execute("SELECT count(*) FROM ledger").fetchone()[0]


def blocked(admin):
    return admin.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone()


def test_an_old_holder_is_refused(db, admin):
    with pytest.raises(tenure.InvalidError, match="not installed"):
        db.advance(1)
    db.install()
    old = db.advance(2**53 - 1)
    db.write(old, INSERT)
    new = db.advance(2**53)
    db.install()
    for attempt in (lambda: db.write(old, INSERT), lambda: db.advance(2**53 - 1)):
        with pytest.raises(tenure.StaleTokenError, match="older"):
            attempt()
    db.write(new, INSERT)
    assert rows(admin) == 2


def test_work_that_fails_is_rolled_back_and_not_repeated(db, admin):
    db.install()
    admin.execute("CREATE SEQUENCE runs")
    conflict = "DO $$ BEGIN RAISE 'conflict' USING ERRCODE = '40001'; END $$"
    with pytest.raises(Exception, match="conflict"):
        db.write(db.advance(1), INSERT, "SELECT nextval('runs')", conflict)
    assert (rows(admin), admin.execute("SELECT nextval('runs')").fetchone()[0]) == (0, 2)


def test_a_table_with_the_trigger_gets_the_token(db, admin):
    db.install()
    trigger = psycopg.sql.SQL("CREATE TRIGGER f BEFORE INSERT ON ledger EXECUTE FUNCTION tenure_trigger({})")
    admin.execute(trigger.format(NAME))
    db.write(db.advance(5), INSERT)
    assert rows(admin) == 1


def test_an_advance_waits_for_the_old_holder_or_evicts_it(db, admin, url):
    db.install()
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as conn:
        with on_psycopg.Fence.advance(conn, NAME, 1).transaction(conn):
            conn.execute(INSERT)
            advance = pool.submit(db.advance, 2)
            eventually(lambda: blocked(admin))
        advance.result(PATIENCE)
        with pytest.raises(psycopg.OperationalError), on_psycopg.Fence.advance(conn, NAME, 3).transaction(conn):
            conn.execute(INSERT)
            db.advance(4, evict_after=0.01)
    assert rows(admin) == 1


def test_a_check_that_races_an_advance_finds_the_new_mark(db, admin, url):
    db.install()
    old = db.advance(1)
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as conn:
        conn.execute("SELECT tenure_advance(%s, 2)", [NAME])
        write = pool.submit(db.write, old, INSERT)
        eventually(lambda: blocked(admin))
    assert isinstance(write.exception(), tenure.StaleTokenError)


def test_psycopg_refuses_a_connection_that_has_already_read(admin, url):
    on_psycopg.Fence.install(admin)
    with psycopg.connect(url) as conn:
        fence = on_psycopg.Fence.advance(conn, NAME, 1)
        conn.execute("SELECT 1")  # It opens a transaction, unless the advance has left autocommit on.
        with pytest.raises(tenure.InvalidError, match="in a transaction"), fence.transaction(conn):
            pass


def test_sqlalchemy_fences_a_session_and_refuses_autocommit(admin, url):
    on_psycopg.Fence.install(admin)
    engine = sqlalchemy.create_engine(engine_url(url))
    fence = on_sqlalchemy.Fence.advance(engine, NAME, 1)
    with fence.transaction(engine) as conn, Session(conn) as session, session.begin():
        session.execute(sqlalchemy.text(INSERT))
    assert rows(admin) == 1
    with pytest.raises(tenure.InvalidError, match="AUTOCOMMIT"):
        fence.transaction(engine.execution_options(isolation_level="AUTOCOMMIT")).__enter__()
    engine.dispose()
