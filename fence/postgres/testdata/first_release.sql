-- Tenure's fence for PostgreSQL. It installs into the current schema, and
-- applying it again keeps the marks.
--
--   tenure_advance(name, token)  once for each tenure, committed before any work
--   tenure_check(name, token)    first in every protected transaction
--   tenure_evict(name, token)    ends older holders' sessions that block an advance
--   tenure_trigger('name')       fences a table by the setting tenure.token
--
-- SQLSTATEs: TN001 the token is stale or null; TN002 it was never advanced;
-- TN003 the name or token is invalid.
--
-- This is one statement so that it is atomic, in a transaction or outside one.
DO $install$
DECLARE
  callers_path text := current_setting('search_path');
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

-- Returns the mark as the caller's snapshot has it (0 if there is none), and
-- refuses a token that is invalid or below it. This alone fences nothing.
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
  SELECT f.token INTO mark FROM tenure_fence f WHERE f.name = tenure_compare.name;
  IF token < mark THEN
    RAISE 'token % for % is older than %', token, to_json(name), mark USING ERRCODE = 'TN001';
  END IF;
  RETURN coalesce(mark, 0);
END $$;

CREATE OR REPLACE FUNCTION tenure_check(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(tenure_lock_key(name));
  -- Above READ COMMITTED a plain read could find the token in an old snapshot.
  -- Locking the row fails instead, and holds the mark still until we commit.
  PERFORM FROM tenure_fence f
    WHERE f.name = tenure_check.name AND f.token = tenure_check.token FOR SHARE;
  IF NOT FOUND THEN
    PERFORM tenure_compare(name, token);
    RAISE 'token % for % was never advanced', token, to_json(name) USING ERRCODE = 'TN002',
      HINT = 'Call tenure_advance, and commit, before this transaction begins.';
  END IF;
END $$;

CREATE OR REPLACE FUNCTION tenure_advance(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  -- Compare before queueing: a stale or repeated call that waited for the
  -- exclusive lock would stall the true holder's transactions behind it.
  IF tenure_compare(name, token) < token THEN
    PERFORM pg_advisory_xact_lock(tenure_lock_key(name));
    INSERT INTO tenure_fence AS f VALUES (name, token)
      ON CONFLICT ON CONSTRAINT tenure_fence_pkey
      DO UPDATE SET token = excluded.token WHERE f.token < excluded.token;
  END IF;
  PERFORM tenure_check(name, token);
END $$;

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
CREATE OR REPLACE FUNCTION tenure_trigger() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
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
  PERFORM tenure_advance(TG_ARGV[0], token::bigint);
  -- As a row trigger, returning null would silently skip the row.
  IF TG_OP = 'DELETE' THEN
    RETURN OLD;
  END IF;
  RETURN NEW;
END $$;

PERFORM set_config('search_path', callers_path, true);

END $install$;
