package api

import (
	"context"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/server/admission"
	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// maxSmallMessageBytes bounds a message to the health and reflection services.
const maxSmallMessageBytes = 1 << 10

// routeKind is what admission needs to know of a path.
type routeKind struct {
	// maxBytes bounds each message. It is zero where the body is not read.
	maxBytes int
	// urgent is for renewals and releases, and lasting for what is not refused for a wait.
	urgent, lasting bool
	// many says that messages keep coming, and batch that they are read while others are written.
	many, batch bool
}

func kindOf(path string) routeKind {
	switch path {
	case tenurev1connect.LeaseServiceRenewProcedure, tenurev1connect.LeaseServiceRenewManyProcedure, tenurev1connect.LeaseServiceReleaseProcedure:
		return routeKind{maxBytes: valid.MaxRequestBytes, urgent: true}
	case tenurev1connect.BatchServiceCallsProcedure, protocol.UpgradePath:
		return routeKind{maxBytes: valid.MaxRequestBytes, lasting: true, many: true, batch: true}
	case tenurev1connect.LeaseServiceWatchProcedure, tenurev1connect.LeaseServicePollProcedure:
		return routeKind{maxBytes: valid.MaxRequestBytes, lasting: true}
	case "/healthz", "/readyz": // A node that is only busy must not be restarted, or left out.
		return routeKind{lasting: true}
	}
	switch service, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); {
	case service == tenurev1connect.LeaseServiceName || service == tenurev1connect.AdminServiceName:
		return routeKind{maxBytes: valid.MaxRequestBytes}
	case strings.HasPrefix(service, "grpc.health."):
		return routeKind{maxBytes: maxSmallMessageBytes, lasting: true}
	case strings.HasPrefix(service, "grpc.reflection."):
		return routeKind{maxBytes: maxSmallMessageBytes, many: true}
	default:
		return routeKind{}
	}
}

// IsUrgent reports whether a path is that of a renewal or a release.
func IsUrgent(path string) bool { return kindOf(path).urgent }

// admit gives every request on the client port a ticket. A request is charged
// from here until its handler returns, and computes only in turns: one from when a
// message has been read until it has been decoded, and one to encode its answer.
func (s *Server) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := admission.ConnOf(r.Context())
		if r.ProtoMajor == 1 {
			conn.SpeaksNoHTTP2()
		}
		kind, party := kindOf(r.URL.Path), conn.Party(s.service.KeyName(secretOf(r)))
		ticket := &admission.Ticket{Party: party, Lane: admission.Bulk}
		defer ticket.Close()
		res := newResponse(w)
		defer res.finish()
		if res.conn = conn; !kind.batch {
			res.ticket = ticket
		}
		r = r.WithContext(admission.WithTicket(r.Context(), ticket))
		body := newRequestBody(r, res, kind)
		defer body.finish()
		r.Body = body

		resource := admission.Requests
		if kind.lasting {
			resource = admission.Streams
		} else if kind.urgent {
			ticket.Lane = party.UrgentLane()
		}
		err := ticket.Open(resource, headerBytes(r))
		if err == nil && (kind.maxBytes == 0 || r.Method != http.MethodPost) {
			err = ticket.Begin(r.Context(), 0)
		}
		if err != nil {
			refuse(res, r, err)
			return
		}
		next.ServeHTTP(res, r)
		if kind.urgent && !ticket.Judged && !body.shed && r.Context().Err() == nil {
			party.Judge(0, 1+len(body.message)>>8) // It was malformed.
		}
	})
}

func headerBytes(r *http.Request) int {
	const perField = 64
	bytes := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			bytes += perField + len(name) + len(value)
		}
	}
	return bytes
}

// answerCopies is the memory that an answer takes until it has been written, in
// multiples of its size as protobuf: the message, and its encoding as it grows.
const answerCopies = 4

// inTurns ends the turn in which a unary request was decoded, and waits for one in
// which to encode its answer.
func inTurns(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		ticket, urgent := admission.TicketOf(ctx), IsUrgent(req.Spec().Procedure)
		ticket.Yield()
		res, err := next(ctx, req)
		var size int
		if err == nil {
			size = proto.Size(res.Any().(proto.Message))
		}
		if urgent {
			ticket.Judged = ticket.Judged || isExcused(err)
			ticket.Lane = ticket.Party.UrgentLane() // The call may have changed it.
		} else if err == nil && isRead(req.Spec().Procedure) {
			err = ticket.Reserve(answerCopies * size)
		}
		if refusal.CodeOf(err) == refusal.ResourceExhausted {
			ctx.Value(bodyKey{}).(*requestBody).holdBack()
			return nil, err
		}
		ticket.Finish(ctx, size)
		return res, err
	}
}

// isExcused reports whether an urgent call that never reached the router was not at
// fault, as when it ran out of time or found the node unready.
func isExcused(err error) bool {
	code := refusal.CodeOf(err)
	return code != refusal.OK && code != refusal.InvalidArgument && code != refusal.PermissionDenied && code != refusal.Unauthenticated
}

// isRead reports whether a call changes nothing, so that its answer may be dropped.
func isRead(procedure string) bool {
	switch procedure {
	case tenurev1connect.LeaseServiceGetProcedure, tenurev1connect.LeaseServiceListProcedure, tenurev1connect.LeaseServiceHistoryProcedure,
		tenurev1connect.LeaseServicePollProcedure, tenurev1connect.LeaseServiceJobsProcedure, tenurev1connect.AdminServiceListKeysProcedure:
		return true
	default:
		return false
	}
}

// asPage serves what takes a while to make and may block, and so cannot be made in a turn.
func asPage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := admission.TicketOf(r.Context()).Page(r.Context()); err != nil {
			refuse(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}
