package dial

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// inspectLimit bounds each of the two connections that Explain may make.
const inspectLimit = time.Second

// finding is a cause, and the words that follow the address.
type finding struct {
	cause Cause
	text  string
}

// Explain says why a connection to t, or a call on it, failed with err. A port
// of the wrong kind often just hangs up, so where err does not tell, Explain
// connects again to see what is there. It sends no key.
func (t Target) Explain(ctx context.Context, caller Caller, err error) *Failure {
	found, certain := classify(err)
	if !certain {
		if seen, ok := t.inspect(ctx, caller); ok {
			found = seen
		}
	}
	if found.cause == CertificateRefused && !caller.peer {
		// A client port asks for no certificate.
		return &Failure{
			Cause:   found.cause,
			Problem: t.String() + found.text + ", so it is a peer port or a proxy",
			Advice:  caller.advice(PeerPort) + "; for a proxy, " + caller.advice(CertificateRefused),
		}
	}
	return &Failure{Cause: found.cause, Problem: t.String() + found.text, Advice: caller.advice(found.cause)}
}

func isDialError(err error) bool {
	socket, ok := errors.AsType[*net.OpError](err)
	return ok && socket.Op == "dial"
}

// classify reads what it can from an error, and reports whether that is all there is to know.
func classify(err error) (_ finding, certain bool) {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		if lookup.IsNotFound {
			return finding{NotResolved, ": name not resolved: no such host"}, true
		}
		return finding{NotResolved, ": name not resolved: no name server answered"}, true
	}
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificateFault(unverified.Err), true
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return finding{PlainPort, " does not speak TLS"}, false // It may not be Tenure either.
	}
	socket, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), socket != nil && socket.Timeout():
		return finding{TimedOut, ": timed out"}, true
	case socket == nil:
		return finding{Other, ": " + innermost(err).Error()}, false
	case socket.Op == "dial" && strings.Contains(socket.Err.Error(), "refused"): // Windows has a number of its own for it.
		return finding{Refused, ": connection refused"}, true
	case socket.Op == "dial":
		return finding{Unreachable, ": " + socket.Err.Error()}, true
	case socket.Op == "remote error" && strings.Contains(socket.Err.Error(), "certificate"): // TLS alerts have no exported type.
		return finding{CertificateRefused, " wants a certificate that it trusts (" + socket.Err.Error() + ")"}, true
	default:
		return finding{Other, ": " + socket.Err.Error()}, false // The rest names a port that changes with each try.
	}
}

// innermost strips what the RPC and HTTP libraries have added.
func innermost(err error) error {
	if call, ok := errors.AsType[*connect.Error](err); ok && call.Unwrap() != nil {
		err = call.Unwrap()
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return err
}

func certificateFault(err error) finding {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return finding{UnknownAuthority, " has a certificate from an unknown authority"}
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		hosts := append([]string{}, wrong.Certificate.DNSNames...)
		for _, ip := range wrong.Certificate.IPAddresses {
			hosts = append(hosts, ip.String())
		}
		return finding{WrongHost, fmt.Sprintf(" has a certificate for the wrong host name: it names %.200q", strings.Join(hosts, ", "))}
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		if from := invalid.Cert.NotBefore; time.Now().Before(from) {
			return finding{Expired, " has a certificate that is not valid until " + from.UTC().Format(time.RFC3339)}
		}
		return finding{Expired, " has a certificate that expired at " + invalid.Cert.NotAfter.UTC().Format(time.RFC3339)}
	}
	return finding{BadCertificate, " has a certificate that cannot be used: " + err.Error()}
}

// inspect finds out what listens at t. It reports false if that is what the caller wants, or stays unclear.
func (t Target) inspect(ctx context.Context, caller Caller) (finding, bool) {
	answer, err := t.askHealth(ctx)
	if err != nil {
		if found, certain := classify(err); certain {
			return found, found.cause != TimedOut
		}
	}
	_, plainAnswer := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case plainAnswer:
		t.TLS = nil
		if answer, err = t.askHealth(ctx); errors.Is(err, errNotHTTP) || err == nil && answer.identify().cause == NotTenure {
			return finding{NotTenure, " is not Tenure, and does not speak TLS"}, true
		}
		return finding{PlainPort, " does not speak TLS"}, true
	case t.TLS == nil && (err != nil || answer.status == http.StatusBadRequest) && t.speaksTLS(ctx):
		return finding{TLSPort, " speaks only TLS"}, true
	case errors.Is(err, errNotHTTP):
		return finding{NotTenure, " is not Tenure: it does not speak HTTP"}, true
	case err != nil:
		return finding{}, false
	}
	found := answer.identify()
	return found, found.cause != Other && (found.cause != PeerPort || !caller.peer) && (found.cause != ClientPort || caller.peer)
}

// health is a port's answer to a stranger's GET /healthz.
type health struct {
	status        int
	cluster, body string
}

func (h health) identify() finding {
	switch status, body := h.status, h.body; {
	case h.cluster != "", status == http.StatusForbidden && strings.Contains(body, `"permission_denied"`):
		return finding{ClientPort, " is not a peer port, but a client port"}
	case status == http.StatusOK && body == "ok\n":
		return finding{} // A node that is starting has no cluster to name.
	case status == http.StatusServiceUnavailable && (strings.Contains(body, "peer port") || strings.Contains(body, "the node is starting")):
		return finding{PeerPort, " is not a client port, but a peer port"}
	case status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return finding{Proxy, fmt.Sprintf(" answers HTTP %d, as a proxy does that reaches no node", status)}
	default:
		return finding{NotTenure, fmt.Sprintf(" is not Tenure: another HTTP server answers there, with status %d", status)}
	}
}

var errNotHTTP = errors.New("the answer is not HTTP")

// askHealth uses HTTP/1.1, in which every kind of port explains itself.
func (t Target) askHealth(ctx context.Context) (health, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectLimit)
	defer cancel()
	conn, err := t.Dial(ctx, "http/1.1")
	if err != nil {
		return health{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	req := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/healthz"}, Host: t.Addr, Close: true}
	_ = req.Write(conn) // The read has the better error.
	in := bufio.NewReader(io.LimitReader(conn, 64<<10))
	if _, err := in.Peek(1); err != nil {
		return health{}, err
	}
	res, err := http.ReadResponse(in, req)
	if err != nil {
		return health{}, errNotHTTP
	}
	defer res.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(res.Body, 256)) // What came is enough.
	return health{res.StatusCode, res.Header.Get(protocol.ClusterHeader), string(start)}, nil
}

// speaksTLS reports whether a handshake gets as far as a certificate or an alert.
func (t Target) speaksTLS(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, inspectLimit)
	defer cancel()
	t.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	conn, err := t.Dial(ctx, "http/1.1")
	if err == nil {
		conn.Close()
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	socket, _ := errors.AsType[*net.OpError](err)
	return err == nil || unverified || socket != nil && socket.Op == "remote error"
}
