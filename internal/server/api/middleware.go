package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/engine"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// newKeyPatience is how long a key that this node does not know is given to
// arrive. One that has just been created reaches a follower a moment later.
const newKeyPatience = 250 * time.Millisecond

var errorWriter = connect.NewErrorWriter()

// refuse answers in the request's own protocol, or else in JSON.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = errorWriter.Write(w, r, err) // A client that has gone needs no telling.
}

// front is what every request on the client port passes.
func (s *Server) front(next http.Handler) http.Handler {
	site := access.Site{Loopback: s.config.Loopback, Hosts: s.config.Hosts}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := site.Admit(r); refusal != nil {
			s.metrics.Denied.Inc()
			refuse(w, r, protoconv.Error(refusal))
			return
		}
		w.Header().Set(protocol.ClusterHeader, s.cluster)
		next.ServeHTTP(w, r)
	})
}

// wellFormed explains the slips that the RPC library answers with a bare status.
func wellFormed(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch kind := r.Header.Get("Content-Type"); {
		case r.Method != http.MethodPost:
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "calls are made with POST and a JSON body", http.StatusMethodNotAllowed)
		case !strings.HasPrefix(strings.ToLower(kind), "application/") || strings.Contains(kind, "form-urlencoded"):
			refuse(w, r, protoconv.Errorf(connect.CodeInvalidArgument, "Content-Type is %.60q: send the header Content-Type: application/json", kind))
		case r.ContentLength > valid.MaxRequestBytes:
			refuse(w, r, protoconv.Errorf(connect.CodeInvalidArgument, "the request is %d bytes long: the limit is 4 MiB, and a value's is %d bytes", r.ContentLength, valid.MaxValueBytes))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// briefly bounds the time that a caller with no key may take to send its request.
func briefly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallLimit)) // It fails only where the read will.
		next.ServeHTTP(w, r)
	})
}

// withKey lets through the requests of known callers, for as long as they are known.
func (s *Server) withKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, refusal := s.identify(r)
		if refusal == nil {
			s.exchange(w, r, next, caller)
			return
		}
		if protoconv.Is(refusal, connect.CodeUnauthenticated) {
			s.metrics.Denied.Inc()
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		refuse(w, r, protoconv.Error(refusal))
	})
}

func (s *Server) identify(r *http.Request) (caller *access.Caller, refusal *tenurev1.Refusal) {
	var hash string
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		hash = access.Hash(strings.TrimSpace(secret))
	}
	settled := func(view *engine.View) bool {
		caller, refusal = s.callerWith(hash, view)
		return refusal == nil || hash == "" || view.Leaders[0] == view.Self && refusal != keyInDoubt
	}
	if !settled(s.engine.View()) {
		ctx, cancel := context.WithTimeout(r.Context(), newKeyPatience)
		defer cancel()
		if s.await(ctx, settled) != nil {
			settled(s.engine.View()) // Catching up need not have changed the view.
		}
	}
	return caller, refusal
}
