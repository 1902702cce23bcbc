package api

import (
	"context"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/server/service"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

var errorWriter = connect.NewErrorWriter()

// refuse answers in the request's own protocol, or else in JSON.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	if body, isClient := r.Body.(*requestBody); isClient {
		body.holdBack()
	}
	_ = errorWriter.Write(w, r, protoconv.Error(err)) // A client that has gone needs no telling.
}

// sameOrigin is what every request on the client port passes. It also names the cluster.
func (s *Server) sameOrigin(next http.Handler) http.Handler {
	ours, cluster := site{s.config.Loopback, s.config.Hosts}, s.service.View().Cluster.String()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := ours.admit(r); err != nil {
			s.metrics.Foreign.Add(1)
			refuse(w, r, err)
			return
		}
		w.Header().Set(protocol.ClusterHeader, cluster)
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
			refuse(w, r, refusal.Newf(refusal.InvalidArgument, "Content-Type is %.60q: send the header Content-Type: application/json", kind))
		case r.ContentLength > valid.MaxRequestBytes:
			refuse(w, r, refusal.Newf(refusal.InvalidArgument, "the request is %d bytes long: the limit is 4 MiB, and a value's is %d bytes", r.ContentLength, valid.MaxValueBytes))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// withKey serves each request in a session of the caller whose key it bears.
func (s *Server) withKey(next http.Handler) http.Handler {
	return inSession(next, func(r *http.Request, conn service.Conn) (*service.Session, error) {
		admission.TicketOf(r.Context()).Yield() // A key that is not known is waited for.
		return s.service.Open(r.Context(), secretOf(r), conn)
	})
}

func secretOf(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}

// bodyKey finds the request's body in its context.
type bodyKey struct{}

func inSession(next http.Handler, open func(*http.Request, service.Conn) (*service.Session, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, err := open(r, w.(*response))
		if err != nil {
			if refusal.CodeOf(err) == refusal.Unauthenticated {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			refuse(w, r, err)
			return
		}
		defer session.Close()
		next.ServeHTTP(w, r.WithContext(context.WithValue(session.Context(), bodyKey{}, r.Body)))
	})
}
