package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

// limitedPort admits two connections and keeps two spares. It echoes /stream
// line by line, and answers anything else at once.
type limitedPort struct {
	*port
	t        *testing.T
	protocol string
	tls      *tls.Config
}

func newLimitedPort(t *testing.T, protocol string) limitedPort {
	at, _ := resolve("listen", "127.0.0.1:0")
	p, err := listen(at, connectionQuota{admitted: 2, spare: 2, refusal: errors.New("it is full")}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	p.handle(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex() // HTTP/2 has no need.
		for one := make([]byte, 1); r.URL.Path == "/stream" && control.Flush() == nil; _, _ = w.Write(one) {
			if _, err := io.ReadFull(r.Body, one); err != nil {
				return
			}
		}
	}))
	var server, client *tls.Config
	if protocol == "h2" {
		files, err := tlsfiles.Load(makeCertificates(t, t.TempDir()), slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		server, client = files.ForClients(), files.ToPeer()
	}
	p.serve(server, func(err error) { t.Error(err) })
	t.Cleanup(func() { p.close(); p.wait() })
	return limitedPort{p, t, protocol, client}
}

// request makes a request on a connection of its own, which then stays open.
func (p limitedPort) request(path string, body io.Reader) *http.Response {
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: p.tls.Clone()}
	transport.Protocols.SetHTTP1(p.protocol == "http1")
	transport.Protocols.SetUnencryptedHTTP2(p.protocol == "h2c")
	transport.Protocols.SetHTTP2(p.protocol == "h2")
	scheme := "http://"
	if p.tls != nil {
		scheme = "https://"
	}
	res, err := (&http.Client{Transport: transport}).Post(scheme+p.listener.Addr().String()+path, "application/json", body)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { res.Body.Close(); transport.CloseIdleConnections() })
	return res
}

func (p limitedPort) status(path string) int {
	res := p.request(path, nil)
	defer res.Body.Close()
	_, _ = io.Copy(io.Discard, res.Body)
	return res.StatusCode
}

// stream opens a stream, and returns a check that it still works.
func (p limitedPort) stream() (wantOpen func()) {
	body, send := io.Pipe()
	res := p.request("/stream", body) //nolint:bodyclose // It is closed when the test ends.
	p.t.Cleanup(func() { send.Close() })
	return func() {
		p.t.Helper()
		_, _ = send.Write([]byte("x")) // The read fails too.
		if _, err := io.ReadFull(res.Body, make([]byte, 1)); err != nil || res.StatusCode != http.StatusOK {
			p.t.Fatalf("a stream got %s, %v", res.Status, err)
		}
	}
}

func (p limitedPort) await(idle, spare int, evicted uint64) {
	p.t.Helper()
	l := p.connections
	testenv.Eventually(p.t, fmt.Sprintf("%d idle, %d spare and %d evicted", idle, spare, evicted), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.idle.Len() == idle && l.spare.Len() == spare && l.evicted == evicted
	})
}

func TestOnlyIdleConnectionsGiveWayAndOnlyToARequest(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http1", "h2c", "h2"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			p := newLimitedPort(t, protocol)
			wantFirstOpen := p.stream()
			p.status("/")
			p.await(1, 0, 0)

			var silent []net.Conn
			for range 10 {
				conn, err := net.Dial("tcp", p.listener.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				silent = append(silent, conn)
			}
			p.await(1, 2, 8)
			_ = silent[0].SetReadDeadline(time.Now().Add(time.Minute))
			if _, err := silent[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("the oldest silent connection read %v", err)
			}

			wantSecondOpen := p.stream()
			p.await(0, 1, 10)
			if call, probe := p.status("/"), p.status("/healthz"); call != http.StatusTooManyRequests || probe != http.StatusOK {
				t.Errorf("with every place busy, a call got %d and /healthz %d", call, probe)
			}
			for _, call := range []string{"Renew", "RenewMany", "Release"} {
				if status := p.status("/tenure.v1.LeaseService/" + call); status != http.StatusOK {
					t.Errorf("with every place busy, %s got %d", call, status)
				}
			}
			wantFirstOpen()
			wantSecondOpen()
		})
	}
}

func TestQuotasLeaveFilesForStorageAndPeers(t *testing.T) {
	for _, peerListen := range []string{"", "127.0.0.1:1"} {
		c := Defaults()
		c.PeerListen = peerListen
		for _, free := range []int{minFiles, 250, 1020, 65_536} {
			clients, peers, err := c.quotas(free)
			left := free - clients.admitted - clients.spare
			if peerListen != "" {
				left -= 2 * (peers.admitted + peers.spare)
			}
			if err != nil || left < min(storageFiles, free/3) || min(clients.admitted, clients.spare, peers.admitted, peers.spare) < 1 {
				t.Errorf("%d files give %+v and %+v, and leave %d: %v", free, clients, peers, left, err)
			}
			if byFlag := free > c.MaxConnections; byFlag != (clients.admitted == c.MaxConnections) || byFlag != strings.Contains(clients.refusal.Error(), "--max-connections") {
				t.Errorf("%d files give %+v", free, clients)
			}
		}
		_, _, err := c.quotas(minFiles - 1)
		wantError(t, err, "ulimit -n")
	}
}

// A service manager does not start a node again after a wrong setting.
func TestAFailedLookUpOfAListenerIsNoWrongSetting(t *testing.T) {
	t.Parallel()
	const unresolvable = "no..name:0" // The resolver refuses it without asking a name server.
	for flag, set := range map[string]func(*Config){
		"--listen":      func(c *Config) { c.Listen = unresolvable },
		"--peer-listen": func(c *Config) { c.PeerListen = unresolvable },
	} {
		n := newNode(t, "n1")
		set(&n.settings)
		err := n.failure()
		if wantError(t, err, "cannot look up "+flag); errors.As(err, new(ConfigError)) {
			t.Errorf("%v is taken for a wrong setting", err)
		}
	}
}
