//go:build unix

package e2e

import (
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func wantRefusal(t *testing.T, r testcluster.Result, status int, words string) {
	t.Helper()
	if r.Status != status || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 || !strings.Contains(r.Stderr, words) {
		t.Errorf("got %+v, want status %d and one line with %q", r, status, words)
	}
}

func TestServeRefusesBadFlagsAndTouchesNothing(t *testing.T) {
	t.Parallel()
	// The test holds this port on loopback, so that even with its guard broken
	// no server could come to listen on every interface.
	taken, err := net.Listen("tcp", testenv.FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	fill := strings.NewReplacer("TAKEN", taken.Addr().String(), "PORT", port, "A1", testenv.FreeAddr(t), "A2", testenv.FreeAddr(t), "NONE", filepath.Join(t.TempDir(), "none"))
	for _, c := range []struct {
		flags  string
		status int
		words  string
	}{
		{"--listen TAKEN", 1, "give another --listen"},
		{"--peer-listen TAKEN", 1, "give another --peer-listen"},
		{"--listen 0.0.0.0:PORT", 64, "--insecure"},
		{"--listen :PORT", 64, "beyond loopback"},
		{"--peer-listen :PORT --peer-advertise A1", 64, "beyond loopback"},
		{"--listen PORT", 64, "give host:port"},
		{"--advertise 0.0.0.0:PORT", 64, "--advertise"},
		{"--peer-listen :PORT --insecure", 64, "give --peer-advertise"},
		{"--cluster n1=A1,n2=A2", 64, "--node is missing"},
		{"--node n3 --cluster n1=A1,n2=A2", 64, "does not list this node"},
		{"--node n1 --cluster A1,A2", 64, "name=address"},
		{"--node n1 --cluster n1=A1,n2=A1", 64, "its own name and address"},
		{"--node n1 --cluster n1=A1 --join A2", 64, "only one of them"},
		{"--node n2 --join A1", 64, "--peer-listen is missing"},
		{"--node a/b", 64, "--node"},
		{"--ranges 0", 64, "1 to 256"},
		{"--ranges 257", 64, "1 to 256"},
		{"--election-timeout 10", 64, "--election-timeout"},
		{"--election-timeout 1ms", 64, "50ms to 1m"},
		{"--leader-guard 0s", 64, "--leader-guard is 0"},
		{"--leader-guard 501ms", 64, "at most 500ms"},
		{"--reads stale", 64, "lease or index"},
		{"--min-token 9007199254740991", 64, "--min-token"},
		{"--max-leases 0", 64, "--max-leases"},
		{"--tls-cert NONE", 64, "give both"},
		{"--tls-cert NONE --tls-key NONE", 64, "no such file"},
		{"--admin-key-file NONE", 64, "--admin-key-file"},
		{"--log-format xml", 64, "text or json"},
	} {
		t.Run(c.flags, func(t *testing.T) {
			data := filepath.Join(t.TempDir(), "data")
			args := append([]string{"serve", "--data", data, "--listen", "127.0.0.1:0"}, strings.Fields(fill.Replace(c.flags))...)
			wantRefusal(t, testcluster.Run(t, testcluster.Command(t, args...)), c.status, c.words)
			if _, err := os.Stat(data); err == nil {
				t.Error("the data directory was created")
			}
		})
	}
	t.Run("TLS without keys", func(t *testing.T) {
		own := testcluster.New(t, testcluster.Options{Secure: true}).Certs.Nodes[0]
		cmd := testcluster.Command(t, "serve", "--data", t.TempDir(), "--listen", ":"+port, "--tls-cert", own.Cert, "--tls-key", own.Key)
		wantRefusal(t, testcluster.Run(t, cmd), 64, "give --admin-key-file")
	})
}

func TestServeRefusesADirectoryThatItCannotHave(t *testing.T) {
	t.Parallel()
	serve := func(data string) testcluster.Result {
		return testcluster.Run(t, testcluster.Command(t, "serve", "--data", data, "--listen", "127.0.0.1:0"))
	}
	c := testcluster.Start(t, 1)
	wantRefusal(t, serve(c.Nodes[0].Dir), 1, c.Nodes[0].Dir)
	c.Must("acquire", "unharmed")

	// Nobody can make a directory below a file, not even root.
	unwritable := filepath.Join(testcluster.Binary(t), "data")
	wantRefusal(t, serve(unwritable), 1, "--data")
	if os.Geteuid() != 0 {
		readOnly := t.TempDir()
		if err := os.Chmod(readOnly, 0o500); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t, serve(readOnly), 1, "--data")
	}
}

// startPrinting starts a command of its own making, and returns what it has printed so far.
func startPrinting(t *testing.T, env []string, args ...string) (printed func() string, stop func()) {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	cmd := testcluster.Command(t, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), out, out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	printed = func() string {
		text, _ := os.ReadFile(out.Name())
		return string(text)
	}
	return printed, func() {
		t.Helper()
		_ = cmd.Process.Signal(syscall.SIGINT)
		if err := cmd.Wait(); err != nil {
			t.Fatalf("after SIGINT: %v\n%s", err, printed())
		}
	}
}

func TestServeWithNoFlagsUsesTheStateDirectoryAndStaysQuiet(t *testing.T) {
	t.Parallel()
	state, addr := t.TempDir(), testenv.FreeAddr(t)
	printed, stop := startPrinting(t, []string{"XDG_STATE_HOME=" + state, "TENURE_LISTEN=" + addr, "TENURE_LOG_FORMAT=json"}, "serve")
	testenv.Eventually(t, "the node to lead", func() bool { return strings.Contains(printed(), "leading") })
	if r := testcluster.Run(t, testcluster.Command(t, "acquire", "a", "--endpoints", addr)); r.Status != 0 {
		t.Fatalf("%+v", r)
	}
	stop()
	// These two may be true of the machine that runs the test.
	aboutHost := regexp.MustCompile("the disk is nearly full|the limit on open files")
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(printed()), "\n"), aboutHost.MatchString)
	for i, line := range lines {
		var record struct{ Level, Data string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Level != "INFO" || i == 0 && record.Data != filepath.Join(state, "tenure") {
			t.Errorf("line %d is %s", i+1, line)
		}
	}
	if len(lines) > 5 {
		t.Errorf("a healthy node logged:\n%s", printed())
	}
}

func TestDevRunsAClusterAndLeavesNothing(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	printed, stop := startPrinting(t, []string{"TMPDIR=" + scratch}, "dev", "--listen", "127.0.0.1:0")
	testenv.Eventually(t, "the endpoints", func() bool { return strings.Contains(printed(), "ready") })
	status := testcluster.Command(t, "cluster", "status")
	_, export, _ := strings.Cut(printed(), "export ")
	status.Env = append(status.Env, strings.Fields(export)[0])
	if r := testcluster.Run(t, status); strings.Count(r.Stdout, "voter") != 3 {
		t.Errorf("got %+v", r)
	}
	stop()
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestProbesAnswerWhileANodeWaitsForFounders(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3})
	n := c.Nodes[0]
	n.Start()
	testenv.Eventually(t, "the stage", func() bool {
		status, body := n.Get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "waiting for n2") && strings.Contains(body, "n3")
	})
	if status, body := n.Get("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz: %d %s", status, body)
	}
	n.Stop()
}

func TestBusyConnectionsBeyondTheLimitAreRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, "--max-connections", "2")
	var watches []apitest.Watch
	for range 2 {
		w := callAs(t, c, c.Nodes[0], "").OpenWatch(&tenurev1.WatchRequest{})
		w.Expect("synced")
		watches = append(watches, w)
	}
	if r := c.Run("get", "a"); r.Status != 69 || !strings.Contains(r.Stderr, "--max-connections") {
		t.Errorf("a command got %+v", r)
	}
	watches[0].Close()
	testenv.Eventually(t, "room", func() bool { return c.Run("get", "a").Status == 0 })
}

// A command says so at once, and later gives up.
func TestACommandWithNoServer(t *testing.T) {
	t.Parallel()
	r := testcluster.Run(t, testcluster.Command(t, "acquire", "x", "--endpoints", testenv.FreeAddr(t)))
	says := regexp.MustCompile(`\Atenure: .*connection refused .start the node, or correct --endpoints.; still trying\n.*no server is available.*\n\z`)
	if r.Status != 69 || r.Stdout != "" || !says.MatchString(r.Stderr) {
		t.Errorf("got %+v", r)
	}
}

func TestPeersUseMutualTLSAndCertificatesReload(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{Nodes: 3, Secure: true})
	c.Start()
	token := c.Must("acquire", "a", "--ttl", "1h")
	first := c.Nodes[0]
	hello := func(pairs ...certs.Pair) error {
		config := c.TLS.Clone()
		for _, pair := range pairs {
			cert, err := tls.LoadX509KeyPair(pair.Cert, pair.Key)
			if err != nil {
				t.Fatal(err)
			}
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
		}
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		res, err := client.Get("https://" + first.PeerAddr)
		if err == nil {
			res.Body.Close()
		}
		return err
	}
	stranger := testcluster.New(t, testcluster.Options{Secure: true}).Certs.Nodes[0]
	if own, none, other := hello(c.Certs.Nodes[0]), hello(), hello(stranger); own != nil || none == nil || other == nil {
		t.Fatalf("the peer port answered a node with %v, no certificate with %v, and another authority's with %v", own, none, other)
	}

	serial := func(addr string) string {
		conn, err := tls.Dial("tcp", addr, c.TLS)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
	}
	old := serial(first.Addr)
	host, _ := certs.ParseHost("127.0.0.1,localhost")
	if _, err := certs.Make(filepath.Dir(c.Certs.CA.Cert), []certs.Host{host}, true); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the new certificate", func() bool { return serial(first.Addr) != old && serial(first.PeerAddr) != old })
	joined := c.Join(first)
	c.Must("check", "a", token, "--endpoints", joined.Addr)
}
