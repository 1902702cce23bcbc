package daemon

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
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
	for _, c := range []struct{ sent, words string }{
		{"\x00\xff\xff\xff\xff", "that is the limit"},
		{"\x07\x00\x00\x00\x00", "has the flags"},
		{"\x00\x00\x00\x00\x01\xff", "EOF"},
		{"", "shutting down"},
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
		if status, _ := in.ReadString('\n'); !strings.Contains(status, "101") {
			t.Fatalf("got %q", status)
		}
		if _, _ = io.WriteString(conn, c.sent); c.sent == "" {
			n.stop()
		}
		if rest, _ := io.ReadAll(in); !strings.Contains(string(rest), c.words) {
			t.Errorf("after %q: got %q, want %q", c.sent, rest, c.words)
		}
	}
}
