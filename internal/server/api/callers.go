package api

import (
	"context"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

var keyInDoubt = protoconv.Refusef(connect.CodeUnavailable, "this node does not know the access key, and has no leader to ask whether it is new")

// keysOf returns the registry against which callers are checked. A node that
// has restarted shows its last snapshot until it hears what is committed, and
// that may lack every key, or have one that was deleted long ago.
func (s *Server) keysOf(view *engine.View) *registry.Registry {
	if logged := s.config.Logged; logged != nil && logged.Revision > view.Registry.Revision && !s.keysCaughtUp.Load() {
		return logged
	}
	return view.Registry
}

// callerWith returns the caller whose secret has this hash. Clients give up on
// a key that is called unknown, so only a node that is up to date says so.
func (s *Server) callerWith(hash string, view *engine.View) (*access.Caller, *tenurev1.Refusal) {
	upToDate := s.keysCaughtUp.Load() && view.Leaders[0] != 0
	caller, refusal := s.keyring.Identify(s.keysOf(view), hash)
	if hash != "" && !upToDate && protoconv.Is(refusal, connect.CodeUnauthenticated) {
		return nil, keyInDoubt
	}
	return caller, refusal
}

// recheck refuses an exchange whose key has gone since it began.
func (s *Server) recheck(x *exchange) error {
	if x.caller.Node {
		return nil
	}
	_, refusal := s.callerWith(x.caller.Hash, s.engine.View())
	return protoconv.Error(refusal)
}

// enforceKeys ends the streams and waits of keys that have been deleted.
func (s *Server) enforceKeys(ctx context.Context) {
	var checked *registry.Registry
	for {
		view := s.engine.View()
		if view.Registry != checked {
			s.mu.Lock()
			checked = view.Registry
			for x := range s.exchanges {
				if err := s.recheck(x); err != nil {
					x.end(err)
				}
			}
			s.mu.Unlock()
		}
		select {
		case <-view.Outdated:
		case <-ctx.Done():
			return
		}
	}
}
