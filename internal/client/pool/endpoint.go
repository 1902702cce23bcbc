package pool

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tenure-lease/tenure/internal/transport/dial"
)

const (
	defaultHost = "127.0.0.1"
	defaultPort = "7420"
	// DefaultEndpoint is where a node started with no flags listens.
	DefaultEndpoint = defaultHost + ":" + defaultPort
)

// Endpoint is where a server, or a load balancer in front of some, listens.
type Endpoint struct {
	Addr string // host:port
	TLS  bool
	// IP, if set, is the one meant of the addresses that the host stands for.
	IP netip.Addr
}

func (e Endpoint) String() string { return dial.Target{Addr: e.Addr, IP: e.IP}.String() }

// URL returns the base of the endpoint's routes.
func (e Endpoint) URL() string {
	u := url.URL{Scheme: "http", Host: e.Addr}
	if e.TLS {
		u.Scheme = "https"
	}
	return u.String()
}

// ParseEndpoints reads host, host:port and URL forms, several to a string if
// commas or white space part them. secure says whether those without a scheme
// use TLS. No strings at all mean DefaultEndpoint.
func ParseEndpoints(typed []string, secure bool) ([]Endpoint, error) {
	if len(typed) == 0 {
		typed = []string{DefaultEndpoint}
	}
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	var endpoints []Endpoint
	for _, field := range strings.FieldsFunc(strings.Join(typed, ","), isSeparator) {
		e, err := parseEndpoint(field, secure)
		if err != nil {
			return nil, fmt.Errorf("endpoint %.200q %w", field, err)
		}
		if !slices.Contains(endpoints, e) {
			endpoints = append(endpoints, e)
		}
	}
	if len(endpoints) == 0 {
		return nil, errors.New("endpoints is empty: give host:port or a URL, such as " + DefaultEndpoint)
	}
	return endpoints, nil
}

func parseEndpoint(s string, secure bool) (Endpoint, error) {
	port := ""
	if !strings.Contains(s, "://") {
		if _, err := strconv.Atoi(s); err == nil {
			return Endpoint{}, fmt.Errorf("has no host: give host:port, such as %s:%s", defaultHost, s)
		}
		if ip, err := netip.ParseAddr(s); err == nil && ip.Is6() {
			s = "[" + s + "]"
		}
		s, port = "//"+s, defaultPort
	}
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Host == "":
		return Endpoint{}, errors.New("is neither host:port nor a URL: give one such as " + DefaultEndpoint)
	case u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return Endpoint{}, errors.New("has more than a scheme, host and port: leave the rest out")
	case u.Scheme == "https":
		secure, port = true, "443"
	case u.Scheme == "http" && secure:
		return Endpoint{}, errors.New("is not encrypted, but TLS settings were given: use https://, or leave the scheme out")
	case u.Scheme == "http":
		port = "80"
	case u.Scheme != "":
		return Endpoint{}, errors.New("has an unknown scheme: use http:// or https://, or leave it out")
	}
	port = cmp.Or(u.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Endpoint{}, errors.New("has an impossible port: give 1 to 65535")
	}
	return Endpoint{Addr: net.JoinHostPort(cmp.Or(u.Hostname(), defaultHost), port), TLS: secure}, nil
}
