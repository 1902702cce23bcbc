package daemon

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

func (n *testNode) upgradedConnections() (count int) {
	limit := n.clients.connections
	limit.mu.Lock()
	defer limit.mu.Unlock()
	for _, c := range limit.all {
		if c.upgraded {
			count++
		}
	}
	return count
}

func TestOnlyADirectClientIsUpgradedAndItKeepsItsPlaceUntilItGoes(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.start()
	n.awaitReady()
	// This proxy passes upgrades on, but not HTTP/2.
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.ListenAddr()}))
	defer proxy.Close()
	for endpoint, want := range map[string]int{n.ListenAddr(): 1, proxy.URL: 0} {
		c, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
		if err != nil {
			t.Fatal(err)
		}
		err = c.Hold(t.Context(), tenure.Claim{Name: "job", TTL: time.Minute}, func(ctx context.Context, _ *tenure.Lease) error {
			for _, err := range c.List(ctx, "") {
				return err
			}
			return io.EOF
		})
		if got := n.upgradedConnections(); err != nil || got != want {
			t.Errorf("through %s: %v, and %d upgraded connections", endpoint, err, got)
		}
		c.Close()
		testenv.Eventually(t, "the place to be freed", func() bool { return n.upgradedConnections() == 0 })
	}
}

func TestAnUpgradedConnectionIsToldWhyItEnds(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n1")
	n.start()
	n.awaitReady()
	for _, c := range []struct {
		sent, words string
		code        connect.Code
	}{
		{"\x00\xff\xff\xff\xff", "that is the limit", connect.CodeResourceExhausted},
		{"\x07\x00\x00\x00\x00", "has the flags", connect.CodeInvalidArgument},
		{"\x00\x00\x00\x00\x01\xff", "EOF", connect.CodeInvalidArgument},
		{"", "shutting down", connect.CodeUnavailable},
	} {
		conn, err := net.Dial("tcp", n.ListenAddr())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		req, _ := http.NewRequest(http.MethodGet, "http://"+n.ListenAddr()+protocol.UpgradePath, nil)
		req.Header = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {protocol.UpgradeProtocol},
			protocol.EndsHeader: {protocol.Ends(conn.LocalAddr().String(), conn.RemoteAddr())},
		}
		_ = req.Write(conn) // The read tells.
		in := bufio.NewReader(conn)
		res, err := http.ReadResponse(in, req)
		if err != nil || res.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("got %v and %v", res, err)
		}
		res.Body.Close()
		if _, _ = io.WriteString(conn, c.sent); c.sent == "" {
			n.stop()
		}
		rest, _ := io.ReadAll(in)
		for len(rest) > 0 && protocol.Flags(rest[0]) != protocol.Last {
			rest = rest[protocol.PrefixBytes+binary.BigEndian.Uint32(rest[1:]):]
		}
		var why tenurev1.Refusal
		if len(rest) == 0 || why.UnmarshalVT(rest[protocol.PrefixBytes:]) != nil || connect.Code(why.Code) != c.code || !strings.Contains(why.Message, c.words) {
			t.Errorf("after %q: got %v, want %v and %q", c.sent, &why, c.code, c.words)
		}
	}
}
