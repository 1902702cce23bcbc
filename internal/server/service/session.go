package service

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// newKeyPatience is how long a key that this node does not know is given to
// arrive. One that has just been created reaches a follower a moment later.
const newKeyPatience = 250 * time.Millisecond

// Session is the time for which one caller is served: a request, a stream or a
// connection. Its context ends when the caller's key stops being good or the
// service closes, and the cause is then the error to give the caller.
type Session struct {
	service *Service
	caller  *access.Caller
	ctx     context.Context
	cancel  context.CancelCauseFunc
	conn    Conn
}

// Conn is an adapter's end of a session.
type Conn interface {
	// Interrupt is called when the service has ended the session. It must not block,
	// and must see to it that reads and writes which are blocked fail soon.
	Interrupt()
}

type sessionKey struct{}

func callerOf(ctx context.Context) *access.Caller { return ctx.Value(sessionKey{}).(*Session).caller }

// Open starts a session for the caller who has this secret, which may be empty.
func (s *Service) Open(ctx context.Context, secret string, conn Conn) (*Session, error) {
	caller, err := s.identify(ctx, access.Hash(secret))
	if err != nil {
		if refusal.CodeOf(err) == refusal.Unauthenticated {
			s.unauthenticated.Add(1)
		}
		return nil, err
	}
	return s.open(ctx, caller, conn)
}

// KeyName returns the name of the key that has this secret, at once. It is empty
// if none is known to.
func (s *Service) KeyName(secret string) string {
	if secret != "" {
		if caller, err := s.callerWith(access.Hash(secret), s.engine.View()); err == nil {
			return caller.Name
		}
	}
	return ""
}

// OpenForPeer starts a session for a member of the cluster, which may do anything.
func (s *Service) OpenForPeer(ctx context.Context, conn Conn) (*Session, error) {
	return s.open(ctx, access.Node, conn)
}

func (s *Service) open(ctx context.Context, caller *access.Caller, conn Conn) (*Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, refusal.Closing
	}
	// The key may have gone since it was looked up, and enforceKeys has been by.
	if err := s.recheck(caller); err != nil {
		return nil, err
	}
	session := &Session{service: s, caller: caller, conn: conn}
	session.ctx, session.cancel = context.WithCancelCause(context.WithValue(ctx, sessionKey{}, session))
	s.sessions[session] = struct{}{}
	s.running.Add(1)
	return session, nil
}

// Context returns the context that the service's methods need, or one made from it.
func (s *Session) Context() context.Context { return s.ctx }

// Caller returns who is being served.
func (s *Session) Caller() *access.Caller { return s.caller }

// Close must be called once. The session's Conn is not used after it has returned.
func (s *Session) Close() {
	s.service.mu.Lock()
	delete(s.service.sessions, s)
	s.service.mu.Unlock()
	s.cancel(nil)
	s.service.running.Done()
}

func (s *Session) end(why error) {
	s.cancel(why)
	s.conn.Interrupt()
}

func (s *Service) identify(ctx context.Context, hash string) (caller *access.Caller, err error) {
	settled := func(view *engine.View) bool {
		caller, err = s.callerWith(hash, view)
		return err == nil || hash == "" || view.Leaders[0] == view.Self && !errors.Is(err, errKeyInDoubt)
	}
	if !settled(s.engine.View()) {
		ctx, cancel := context.WithTimeout(ctx, newKeyPatience)
		defer cancel()
		if s.await(ctx, settled) != nil {
			settled(s.engine.View()) // Catching up need not have changed the view.
		}
	}
	return caller, err
}

var errKeyInDoubt = refusal.Newf(refusal.Unavailable, "this node does not know the access key, and has no leader to ask whether it is new")

// keysOf returns the registry against which callers are checked. A node that
// has restarted shows its last snapshot until it hears what is committed, and
// that may lack every key, or have one that was deleted long ago.
func (s *Service) keysOf(view *engine.View) *registry.Registry {
	if logged := s.config.Logged; logged != nil && logged.Revision > view.Registry.Revision && !s.keysCaughtUp.Load() {
		return logged
	}
	return view.Registry
}

// callerWith returns the caller whose secret has this hash. Clients give up on
// a key that is called unknown, so only a node that is up to date says so.
func (s *Service) callerWith(hash string, view *engine.View) (*access.Caller, error) {
	upToDate := s.keysCaughtUp.Load() && view.Leaders[0] != 0
	caller, err := s.keyring.Identify(s.keysOf(view), hash)
	if hash != "" && !upToDate && refusal.CodeOf(err) == refusal.Unauthenticated {
		return nil, errKeyInDoubt
	}
	return caller, err
}

// recheck refuses a caller whose key has gone since its session began.
func (s *Service) recheck(caller *access.Caller) error {
	if caller.Node {
		return nil
	}
	_, err := s.callerWith(caller.Hash, s.engine.View())
	return err
}

// enforceKeys ends the sessions of keys that have been deleted, and of secrets whose overlap is over.
func (s *Service) enforceKeys(ctx context.Context) {
	var (
		checked     *registry.Registry
		nextEnd     clock.Wall
		overlapping bool
	)
	for {
		view, now := s.engine.View(), clock.WallOf(time.Now())
		if keys := s.keysOf(view); keys != checked || overlapping && now >= nextEnd {
			checked = keys
			nextEnd, overlapping = access.NextEnd(keys, now)
			s.recheckAll()
		}
		var due <-chan time.Time
		if overlapping {
			due = time.After(min(nextEnd.Sub(now), time.Second)) // The wall clock may be stepped.
		}
		select {
		case <-view.Outdated:
		case <-due:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) recheckAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for session := range s.sessions {
		if err := s.recheck(session.caller); err != nil {
			session.end(err)
		}
	}
}
