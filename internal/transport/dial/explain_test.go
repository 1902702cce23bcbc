package dial_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/server/daemon"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/dial"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(t *testing.T, files tlsfiles.Paths) (clientPort, peerPort string) {
	config := daemon.Defaults()
	config.Data, config.Listen, config.PeerListen, config.TLS = t.TempDir(), testenv.FreeAddr(t), testenv.FreeAddr(t), files
	node := must(daemon.Start(config))
	t.Cleanup(func() { node.Close() })
	if err := node.Ready(t.Context()); err != nil { // Until then its ports look alike.
		t.Fatal(err)
	}
	return config.Listen, config.PeerListen
}

// listen returns an address that says greeting to each connection, and no more.
func listen(t *testing.T, greeting string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			defer conn.Close()
			_, _ = conn.Write([]byte(greeting)) // The caller may have gone.
		}
	}()
	return listener.Addr().String()
}

func serveStatus(t *testing.T, status int) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

// call fails as a call to the wrong kind of server does.
func call(ctx context.Context, target dial.Target) error {
	connect := func(context.Context, string, string) (net.Conn, error) { return target.Dial(ctx, "h2") }
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: connect, DialTLSContext: connect}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	scheme := map[bool]string{false: "http://", true: "https://"}[target.TLS != nil]
	res, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodPost, scheme+target.Addr+"/no/such/call", nil)))
	if err != nil {
		return err
	}
	res.Body.Close()
	return http.ErrNotSupported
}

func TestExplainNamesTheCauseTheAddressAndTheFlag(t *testing.T) {
	hosts := []certs.Host{must(certs.ParseHost("127.0.0.1"))}
	ours, theirs := must(certs.Make(t.TempDir(), hosts, false)), must(certs.Make(t.TempDir(), hosts, false))
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(must(os.ReadFile(ours.CA.Cert)))
	with := func(edit func(*tls.Config)) *tls.Config {
		config := trust.Clone()
		edit(config)
		return config
	}
	presenting := func(made certs.Result) *tls.Config {
		pair := must(tls.LoadX509KeyPair(made.Nodes[0].Cert, made.Nodes[0].Key))
		return with(func(c *tls.Config) { c.Certificates = []tls.Certificate{pair} })
	}
	plain, plainPeer := startNode(t, tlsfiles.Paths{})
	secure, securePeer := startNode(t, tlsfiles.Paths{Cert: ours.Nodes[0].Cert, Key: ours.Nodes[0].Key, CA: ours.CA.Cert})
	resolver := &dial.Resolver{Lookup: func(_ context.Context, host string) ([]netip.Addr, error) {
		if host == "alias" {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		return nil, nil
	}}
	later := with(func(c *tls.Config) { c.Time = func() time.Time { return ours.Nodes[0].Expires.Add(time.Hour) } })
	web, mail := serveStatus(t, http.StatusNotFound), listen(t, "220 mail is ready\r\n\r\n")

	for name, c := range map[string]struct {
		addr   string
		tls    *tls.Config
		caller dial.Caller
		cause  dial.Cause
		flag   string
	}{
		"refused":               {testenv.FreeAddr(t), nil, dial.Command, dial.Refused, "--endpoints"},
		"refused, in Go":        {testenv.FreeAddr(t), nil, dial.Program, dial.Refused, "Config.Endpoints"},
		"timed out":             {listen(t, ""), nil, dial.Node, dial.TimedOut, "--peer-advertise"},
		"not resolved":          {"nowhere:1", nil, dial.Command, dial.NotResolved, "--endpoints"},
		"TLS to a plain port":   {plain, trust, dial.Command, dial.PlainPort, "leave out --tls-ca"},
		"TLS to a plain peer":   {plainPeer, trust, dial.Node, dial.PlainPort, "--tls-cert"},
		"plain to a TLS port":   {secure, nil, dial.Command, dial.TLSPort, "give --tls-ca"},
		"plain to a TLS peer":   {securePeer, nil, dial.Node, dial.TLSPort, "--tls-cert"},
		"unknown authority":     {secure, &tls.Config{RootCAs: x509.NewCertPool()}, dial.Command, dial.UnknownAuthority, "--tls-ca"},
		"wrong host":            {strings.Replace(secure, "127.0.0.1", "alias", 1), trust, dial.Command, dial.WrongHost, "--endpoints"},
		"expired":               {secure, later, dial.Command, dial.Expired, "--tls-cert"},
		"our certificate":       {securePeer, presenting(theirs), dial.Node, dial.CertificateRefused, "--tls-cert"},
		"peer port":             {plainPeer, nil, dial.Command, dial.PeerPort, "--listen, not of its --peer-listen"},
		"peer port with TLS":    {securePeer, trust, dial.Command, dial.CertificateRefused, "--listen, not of its --peer-listen"},
		"client port":           {plain, nil, dial.Node, dial.ClientPort, "--peer-listen, not of its --listen"},
		"client port with TLS":  {secure, presenting(ours), dial.Node, dial.ClientPort, "--peer-listen, not of its --listen"},
		"a web server":          {web, nil, dial.Command, dial.NotTenure, "--endpoints"},
		"a web server with TLS": {web, trust, dial.Command, dial.NotTenure, "--endpoints"},
		"a mail server":         {mail, nil, dial.Node, dial.NotTenure, "--join"},
		"an idle proxy":         {serveStatus(t, http.StatusBadGateway), nil, dial.Command, dial.Proxy, "--endpoints"},
		"the right port":        {plain, nil, dial.Command, dial.Other, ""},
		"the right peer port":   {plainPeer, nil, dial.Node, dial.Other, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			limit := time.Minute
			if c.cause == dial.TimedOut {
				limit = 100 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			target := dial.Target{Addr: c.addr, TLS: c.tls, Resolver: resolver}
			got := target.Explain(t.Context(), c.caller, call(ctx, target))
			if got.Cause != c.cause || !strings.HasPrefix(got.Problem, c.addr) || !strings.Contains(got.Advice, c.flag) {
				t.Errorf("got cause %d, want %d: %v", got.Cause, c.cause, got)
			}
		})
	}
}

func TestJoinGivesEachAdviceOnce(t *testing.T) {
	got := dial.Join([]error{&dial.Failure{Problem: "a", Advice: "x"}, &dial.Failure{Problem: "b", Advice: "x"}, &dial.Failure{Problem: "c", Advice: "y"}})
	if got != "a; b (x); c (y)" {
		t.Errorf("got %s", got)
	}
}
