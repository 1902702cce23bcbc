package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/server/refusal"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// site keeps the pages of other sites from using a browser to reach the server.
type site struct {
	// loopback says that the server listens there, where hosts are accepted
	// besides localhost and IP addresses.
	loopback bool
	hosts    []string
}

// admit refuses a request that another site's page has made.
func (s site) admit(r *http.Request) error {
	// A site can point its own name at 127.0.0.1, and its page is then of the
	// same origin as ours. Only the Host header gives that away. A program
	// is let through, since a proxy may have put any name there.
	program := r.Header.Get(protocol.ProgramHeader) != ""
	if host := (&url.URL{Host: r.Host}).Hostname(); s.loopback && !program && !s.isOurs(strings.ToLower(host)) {
		return refusal.Newf(refusal.PermissionDenied, "this server listens on loopback, and does not answer to the host %.100q: call it as localhost or by its IP address", host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if from, err := url.Parse(origin); err != nil || !strings.EqualFold(from.Host, r.Host) {
			return refusal.Newf(refusal.PermissionDenied, "a page from %.100q may not call this server: only its own console may", origin)
		}
	}
	return nil
}

func (s site) isOurs(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(s.hosts, func(ours string) bool { return strings.EqualFold(ours, host) })
}
