-- Tenure's fence for PostgreSQL. It installs into the current schema, and
-- applying it again upgrades the functions and keeps the marks.
--
--   tenure_advance(name, token)  once for each tenure, committed before any work
--   tenure_check(name, token)    first in every protected transaction
--   tenure_evict(name, token)    ends older holders' sessions that block an advance
--   tenure_trigger('name')       fences a table by the setting tenure.token
--
-- SQLSTATEs: TN001 the token is stale or null; TN002 it was never advanced;
-- TN003 the name or token is invalid; 40001 run the transaction again.
--
-- This is one statement so that it is atomic, in a transaction or outside one.
DO $install$
DECLARE
  callers_path text := current_setting('search_path');
  enter text := 'SELECT %1$I.tenure_enter($1, $2, %2$s, %1$I.tenure_mark($1), pg_catalog.txid_current_snapshot())';
BEGIN

-- Hosts that start together may all apply it at once.
PERFORM pg_advisory_xact_lock(hashtextextended('install tenure_fence', 0));

-- The functions keep this path, so no caller's path leads to a second table.
PERFORM set_config('search_path', format('%I, pg_temp', current_schema()), true);

CREATE TABLE IF NOT EXISTS tenure_fence (
  name  text PRIMARY KEY,
  token bigint NOT NULL
);

-- The advisory lock of a name. Row locks give the safety, but are not fair: a
-- busy old holder could starve the new one without this queue before them.
CREATE OR REPLACE FUNCTION tenure_lock_key(name text) RETURNS bigint
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
  SELECT hashtextextended(name, 'tenure_fence'::regclass::oid::bigint)
$$;

-- The mark, or 0. Being STABLE, it reads from the calling statement's snapshot.
CREATE OR REPLACE FUNCTION tenure_mark(name text) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
  RETURN coalesce((SELECT f.token FROM tenure_fence f WHERE f.name = tenure_mark.name), 0);
END $$;

-- Returns the mark, and refuses a token that is invalid or below it. This alone
-- fences nothing.
CREATE OR REPLACE FUNCTION tenure_compare(name text, token bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  mark bigint;
BEGIN
  IF name IS NULL OR name = '' THEN
    RAISE 'the lease name is empty' USING ERRCODE = 'TN003';
  ELSIF token IS NULL THEN
    RAISE 'no token was given for %', to_json(name) USING ERRCODE = 'TN001',
      HINT = 'Pass the token of the lease. A fenced table reads it from the setting tenure.token.';
  ELSIF token NOT BETWEEN 1 AND 9007199254740992 THEN
    RAISE 'token % is not from 1 to 2^53', token USING ERRCODE = 'TN003';
  END IF;
  mark := tenure_mark(name);
  IF token < mark THEN
    RAISE 'token % for % is older than %', token, to_json(name), mark USING ERRCODE = 'TN001';
  END IF;
  RETURN mark;
END $$;

-- Returns the id of the latest finished transaction to have written or locked a
-- row, or 0. Every fenced transaction locks its mark, which leaves its id in the
-- row's xmax: alone, or as a member of a multixact. SQL cannot tell which, so
-- both are tried. The wrong reading costs a needless retry at worst.
CREATE OR REPLACE FUNCTION tenure_last_user(row_xmin xid, row_xmax xid) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  users  xid[]  := ARRAY[row_xmin, row_xmax];
  recent bigint := txid_snapshot_xmax(txid_current_snapshot());
  latest bigint := 0;
  id     bigint;
BEGIN
  BEGIN
    users := users || ARRAY(SELECT m.xid FROM pg_get_multixact_members(row_xmax) m);
  EXCEPTION WHEN internal_error OR invalid_parameter_value OR data_corrupted THEN
    NULL; -- There is no such multixact.
  END;
  FOREACH id IN ARRAY users::text[]::bigint[] LOOP
    id := recent + ((id - recent) << 32 >> 32); -- A row keeps only the low 32 bits.
    BEGIN
      IF id > latest AND txid_status(id) <> 'in progress' THEN
        latest := id;
      END IF;
    EXCEPTION WHEN invalid_parameter_value THEN
      NULL; -- There is no such transaction.
    END;
  END LOOP;
  RETURN latest;
END $$;

-- Maps the lock key of each mark that this transaction has raised to the last
-- transaction of the holders before it.
CREATE OR REPLACE FUNCTION tenure_raised() RETURNS jsonb
LANGUAGE sql SET search_path FROM CURRENT AS $$
  SELECT coalesce(nullif(current_setting('tenure.raised', true), ''), '{}')::jsonb
$$;

-- The same for the holder's other sessions, by lock key. A row counts only if it
-- was written together with the mark. It is no column of tenure_fence, since adding
-- one would stop every fenced transaction, and it needs no grant of its own.
IF to_regclass('tenure_previous') IS NULL THEN
  CREATE TABLE tenure_previous (lock_key bigint PRIMARY KEY, transaction_id bigint NOT NULL);
  ALTER TABLE tenure_previous ENABLE ROW LEVEL SECURITY;
  CREATE POLICY as_the_fence ON tenure_previous USING (has_any_column_privilege('tenure_fence'::regclass, 'UPDATE'));
  GRANT SELECT, INSERT, UPDATE ON tenure_previous TO PUBLIC;
END IF;

-- Refuses to work from a snapshot that may lack an older holder's commit:
--
--   1. The old holder inserts number 1, and has yet to commit.
--   2. The new holder's INSERT ... SELECT max(n) + 1 takes its snapshot.
--   3. The old holder commits, and the trigger lets the new one in.
--   4. The statement reads from its snapshot, and inserts number 1 too.
--
-- seen is the mark in that snapshot.
CREATE OR REPLACE FUNCTION tenure_check_snapshot(name text, token bigint, seen bigint, snapshot txid_snapshot) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  previous bigint := tenure_raised() ->> tenure_lock_key(name)::text;
BEGIN
  -- A snapshot that shows the raise shows all that the raise waited for, unless
  -- it is the raising transaction's own from before.
  IF seen = token AND (previous IS NULL OR current_setting('transaction_isolation') LIKE 'read %') THEN
    RETURN;
  END IF;
  IF previous IS NULL THEN
    SELECT p.transaction_id INTO previous FROM tenure_fence f JOIN tenure_previous p ON p.xmin = f.xmin
      WHERE f.name = tenure_check_snapshot.name AND p.lock_key = tenure_lock_key(tenure_check_snapshot.name);
  END IF;
  -- previous may be a savepoint's id. A snapshot lists only the transaction
  -- around that, which can be any with a lower id.
  IF previous < txid_snapshot_xmax(snapshot) AND NOT EXISTS (
    SELECT FROM txid_snapshot_xip(snapshot) id WHERE id <= previous AND txid_status(id) <> 'in progress'
  ) THEN
    RETURN;
  END IF;
  -- An advance on its own uses no table, and must get through: if it failed for
  -- having waited, a busy old holder would keep the new one out.
  IF EXISTS (
    SELECT FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND c.relkind IN ('r', 'p', 'f')
      AND c.relnamespace <> 'pg_catalog'::regnamespace AND c.oid NOT IN ('tenure_fence'::regclass, 'tenure_previous'::regclass)
  ) THEN
    RAISE 'could not serialize access: the previous holder of % may have committed since this snapshot was taken', to_json(name)
      USING ERRCODE = 'serialization_failure',
      HINT = 'Run the transaction again. This one has not raised the mark: to shut a busy previous holder out, call tenure_advance and commit first.';
  END IF;
END $$;

CREATE OR REPLACE FUNCTION tenure_raise(name text, token bigint, seen bigint, snapshot txid_snapshot) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  key      bigint := tenure_lock_key(name);
  previous bigint;
BEGIN
  PERFORM pg_advisory_xact_lock(key);
  IF tenure_compare(name, token) = token THEN
    RETURN;
  END IF;
  SELECT tenure_last_user(f.xmin, f.xmax) INTO previous FROM tenure_fence f WHERE f.name = tenure_raise.name;
  previous := greatest(previous, (tenure_raised() ->> key::text)::bigint, 0);
  PERFORM set_config('tenure.raised', (tenure_raised() || jsonb_build_object(key, previous))::text, true);
  -- Fail before touching the row. An attempt that left its id there would fail
  -- the next in the queue, and parallel retries would fail each other for ever.
  PERFORM tenure_check_snapshot(name, token, seen, snapshot);
  INSERT INTO tenure_fence AS f VALUES (name, token)
    ON CONFLICT ON CONSTRAINT tenure_fence_pkey
    DO UPDATE SET token = excluded.token WHERE f.token < excluded.token;
  INSERT INTO tenure_previous VALUES (key, previous)
    ON CONFLICT (lock_key) DO UPDATE SET transaction_id = excluded.transaction_id;
END $$;

CREATE OR REPLACE FUNCTION tenure_enter(name text, token bigint, may_raise boolean, seen bigint, snapshot txid_snapshot) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  mark bigint;
BEGIN
  -- Compare before queueing: a stale or repeated call that waited for the
  -- exclusive lock would stall the true holder's transactions behind it.
  IF may_raise AND tenure_compare(name, token) < token THEN
    PERFORM tenure_raise(name, token, seen, snapshot);
  END IF;
  PERFORM pg_advisory_xact_lock_shared(tenure_lock_key(name));
  -- Above READ COMMITTED a plain read could find the token in an old snapshot.
  -- Locking the row fails instead, and holds the mark still until we commit.
  SELECT f.token INTO mark FROM tenure_fence f
    WHERE f.name = tenure_enter.name AND f.token <= tenure_enter.token FOR SHARE;
  IF NOT FOUND OR mark < token THEN
    PERFORM tenure_compare(name, token);
    RAISE 'token % for % was never advanced', token, to_json(name) USING ERRCODE = 'TN002',
      HINT = 'Call tenure_advance, and commit, before this transaction begins.';
  END IF;
  PERFORM tenure_check_snapshot(name, token, seen, snapshot);
END $$;

-- These two are plain SQL with no SET clause, so that the planner inlines them
-- and the last two arguments come from the caller's own snapshot.
EXECUTE format($define$
  CREATE OR REPLACE FUNCTION tenure_check(name text, token bigint) RETURNS void LANGUAGE sql AS %L;
  CREATE OR REPLACE FUNCTION tenure_advance(name text, token bigint) RETURNS void LANGUAGE sql AS %L
$define$, format(enter, current_schema(), 'false'), format(enter, current_schema(), 'true'));

-- Above READ COMMITTED, statements that follow an advance share its snapshot.
-- Whether there were any is known only at the commit.
CREATE OR REPLACE FUNCTION tenure_check_commit() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  PERFORM tenure_check_snapshot(NEW.name, NEW.token, NEW.token, txid_current_snapshot());
  RETURN NULL;
END $$;

IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'tenure_fence'::regclass AND tgname = 'check_commit') THEN
  CREATE CONSTRAINT TRIGGER check_commit AFTER UPDATE ON tenure_fence INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION tenure_check_commit();
END IF;

-- Returns the number of sessions that it ended.
CREATE OR REPLACE FUNCTION tenure_evict(name text, token bigint) RETURNS integer
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
  blockers integer[] := ARRAY(
    SELECT DISTINCT l.pid FROM pg_locks l JOIN pg_database d ON d.oid = l.database
    WHERE d.datname = current_database() AND l.locktype = 'advisory' AND l.objsubid = 1
      AND (l.classid::bigint << 32 | l.objid::bigint) = tenure_lock_key(name)
      AND l.granted AND l.pid <> pg_backend_pid());
BEGIN
  -- The mark is read second. If it is still below the token, then whoever had
  -- passed tenure_check when the locks were listed was an older holder.
  IF tenure_compare(name, token) = token THEN
    RETURN 0;
  END IF;
  RETURN (SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM unnest(blockers) pid);
END $$;

-- CREATE TRIGGER fence BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON invoices
--   FOR EACH STATEMENT EXECUTE FUNCTION tenure_trigger('billing');
--
-- It is STABLE so as to run in the snapshot of the statement that fired it.
CREATE OR REPLACE FUNCTION tenure_trigger() RETURNS trigger
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
  -- A setting that was once local to a transaction reads as '' afterwards.
  held  text := nullif(current_setting('tenure.name', true), '');
  token text := nullif(current_setting('tenure.token', true), '');
BEGIN
  IF TG_NARGS <> 1 THEN
    RAISE 'tenure_trigger takes one argument, the lease name' USING ERRCODE = 'TN003';
  ELSIF held <> TG_ARGV[0] THEN
    -- Another lease's token would raise this mark and shut out its true holder.
    RAISE 'table % is fenced by %, but tenure.name is %',
      TG_RELID::regclass, to_json(TG_ARGV[0]), to_json(held) USING ERRCODE = 'TN003';
  ELSIF token !~ '^\s*[0-9]{1,18}\s*$' THEN
    RAISE 'tenure.token is %, not a whole number from 1 to 2^53', to_json(token) USING ERRCODE = 'TN003';
  END IF;
  PERFORM tenure_enter(TG_ARGV[0], token::bigint, true, tenure_mark(TG_ARGV[0]), txid_current_snapshot());
  -- As a row trigger, returning null would silently skip the row.
  IF TG_OP = 'DELETE' THEN
    RETURN OLD;
  END IF;
  RETURN NEW;
END $$;

PERFORM set_config('search_path', callers_path, true);

END $install$;
