// Package postgres fences transactions in PostgreSQL, through pgx.
//
// It is right at every isolation level, and keeps no session state, so it works
// behind a pooler in transaction mode. Its SQL must be installed first, by
// [Install] or from the output of "tenure fence postgres".
package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/client/fencescript"
)

// SQLSTATEs.
const (
	codeStale                = "TN001"
	codeInvalid              = "TN003"
	codeUntranslatable       = "22021"
	codeSerializationFailure = "40001"
	codeUndefinedFunction    = "42883"
	codeLockTimeout          = "55P03"
)

// unprepared keeps a statement out of pgx's cache of prepared statements, which
// is session state.
const unprepared = pgx.QueryExecModeExec

// DB is a *pgxpool.Pool, a *pgxpool.Conn or a *pgx.Conn that is in no
// transaction.
type DB interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Install creates the fence's table and functions in the current schema. Calling
// it again, from several hosts at once if need be, upgrades the functions and
// keeps the marks.
func Install(ctx context.Context, db DB) error {
	// At a higher level, the snapshot would predate the wait for another installer.
	err := pgx.BeginTxFunc(ctx, db, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fencescript.Postgres)
		return err
	})
	if err != nil {
		return fmt.Errorf("fence: installing: %w", err)
	}
	return nil
}

// A Fence is one tenure's access to a database. It is as safe for concurrent use
// as its DB, and its transactions run side by side.
type Fence struct {
	db    DB
	name  string
	token int64
}

// An Option changes how [Advance] deals with an older holder.
type Option func(*options)

type options struct {
	evict      bool
	evictAfter time.Duration
}

// EvictAfter ends the sessions of an older holder whose transactions have
// blocked the advance for d, which rolls them back. The caller's role must be
// that of those sessions, or a member of pg_signal_backend.
func EvictAfter(d time.Duration) Option {
	return func(o *options) { o.evict, o.evictAfter = true, d }
}

// Advance raises the mark of the lease name to token, so that older holders are
// refused from now on, or returns [fence.ErrStale]. It waits for their open
// transactions to end: without [EvictAfter], for as long as ctx lasts.
func Advance(ctx context.Context, db DB, name string, token int64, opts ...Option) (*Fence, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	f := &Fence{db: db, name: name, token: token}
	for {
		err := f.advance(ctx, o)
		if o.evict && sqlState(err) == codeLockTimeout {
			if _, err := db.Exec(ctx, "SELECT tenure_evict($1, $2)", unprepared, name, token); err != nil {
				return nil, fmt.Errorf("evicting the old holder: %w", explain(err))
			}
			continue
		}
		if sqlState(err) == codeSerializationFailure {
			continue // Another advance committed meanwhile; a new snapshot shows whose.
		}
		if err != nil {
			return nil, explain(err)
		}
		return f, nil
	}
}

// advance is one statement in autocommit, so that a caller who is paused cannot
// be left holding the exclusive lock.
func (f *Fence) advance(ctx context.Context, o options) error {
	if !o.evict {
		_, err := f.db.Exec(ctx, "SELECT tenure_advance($1, $2)", unprepared, f.name, f.token)
		return err
	}
	// To PostgreSQL a timeout of 0 means none.
	millis := min(max(o.evictAfter.Milliseconds(), 1), math.MaxInt32)
	_, err := f.db.Exec(ctx, "SELECT tenure_advance($1, $2) FROM set_config('lock_timeout', $3, true)",
		unprepared, f.name, f.token, strconv.FormatInt(millis, 10))
	return err
}

// Tx runs work in a transaction, and commits if it returns nil. If the token is
// stale, Tx returns [fence.ErrStale] and work does not run. Otherwise no newer
// holder can begin until the transaction has ended.
//
// work runs at most once: its serialization failures are the caller's to retry.
// It may write to tables that tenure_trigger fences under the same name. The
// transaction cannot be read-only, because the check locks a row.
func (f *Fence) Tx(ctx context.Context, options pgx.TxOptions, work func(pgx.Tx) error) error {
	for {
		checked := false
		err := pgx.BeginTxFunc(ctx, f.db, options, func(tx pgx.Tx) error {
			const check = `SELECT tenure_check($1, $2),
				set_config('tenure.name', $1, true), set_config('tenure.token', $2::text, true)`
			if _, err := tx.Exec(ctx, check, unprepared, f.name, f.token); err != nil {
				return err
			}
			checked = true
			return work(tx)
		})
		switch {
		case checked || err == nil:
			return err
		case sqlState(err) == codeSerializationFailure:
			// The mark moved after the snapshot was taken. A new one shows where to.
		default:
			return explain(err)
		}
	}
}

// explain turns the failure of one of the fence's own statements into the error
// that a caller can act on.
func explain(err error) error {
	switch sqlState(err) {
	case codeStale:
		return fmt.Errorf("%w: %w", fence.ErrStale, err)
	case codeInvalid, codeUntranslatable:
		return fmt.Errorf("%w: %w", fence.ErrInvalid, err)
	case codeUndefinedFunction:
		return fmt.Errorf(`fence: not installed on this search path; call Install, or apply the output of "tenure fence postgres": %w`, err)
	default:
		return fmt.Errorf("fence: %w", err)
	}
}

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
