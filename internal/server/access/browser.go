package access

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

// Site keeps the pages of other sites from using a browser to reach the server.
type Site struct {
	// Loopback says that the server listens there, where Hosts are accepted
	// besides localhost and IP addresses.
	Loopback bool
	Hosts    []string
}

// Admit refuses a request that another site's page has made.
func (s Site) Admit(r *http.Request) *tenurev1.Refusal {
	// A site can point its own name at 127.0.0.1, and its page is then of the
	// same origin as ours. Only the Host header gives that away.
	if host := (&url.URL{Host: r.Host}).Hostname(); s.Loopback && !s.isOurs(strings.ToLower(host)) {
		return protoconv.Refusef(connect.CodePermissionDenied, "this server listens on loopback, and does not answer to the host %.100q: call it as localhost or by its IP address", host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if from, err := url.Parse(origin); err != nil || !strings.EqualFold(from.Host, r.Host) {
			return protoconv.Refusef(connect.CodePermissionDenied, "a page from %.100q may not call this server: only its own console may", origin)
		}
	}
	return nil
}

func (s Site) isOurs(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(s.Hosts, func(ours string) bool { return strings.EqualFold(ours, host) })
}
