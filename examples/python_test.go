//go:build linux

package examples

import (
	"bufio"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// python prepares a script that can import holder.py.
func python(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testenv.Need(t, "python3", "python3"), append([]string{"-B"}, args...)...)
	cmd.Dir = "python"
	return cmd
}

func startLines(t *testing.T, cmd *exec.Cmd) *bufio.Scanner {
	t.Helper()
	output, err := cmd.StdoutPipe()
	if cmd.Stderr = t.Output(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	limit := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		limit.Stop()
		_ = cmd.Wait() // A test that cares for the status has waited already.
	})
	return bufio.NewScanner(output)
}

// believer keeps printing until when it would act, on the clock of clock.Now.
const believer = `
import holder, sys, time
with holder.Lease(sys.argv[2:], "job", float(sys.argv[1])) as lease:
    while True:
        at, left = holder.now(), lease.remaining()
        if not left:
            break
        print(int((at + left) * 1e9), flush=True)
        time.sleep(0.02)
`

// The server may give the name to another one TTL after a request reached it,
// however late its reply is. A holder that counted from the reply would overrun.
func TestPythonCountsFromTheSendAndStopsWhenTheServerFreezes(t *testing.T) {
	t.Parallel()
	const ttl, replyDelay = 6 * time.Second, 450 * time.Millisecond
	server := testcluster.Start(t, 1).Nodes[0]
	var lastArrival atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived := clock.Now()
		(&httputil.ReverseProxy{
			Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", server.Addr },
			ErrorLog: log.New(io.Discard, "", 0),
			ModifyResponse: func(res *http.Response) error {
				if res.StatusCode == http.StatusOK {
					lastArrival.Store(int64(arrived))
				}
				time.Sleep(replyDelay)
				return nil
			},
		}).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)

	// The first endpoint is dead, so it has to move on.
	cmd := python(t, "-c", believer, strconv.Itoa(int(ttl.Seconds())), testenv.FreeAddr(t), proxy.Listener.Addr().String())
	var first clock.Instant
	frozen := false
	for lines := startLines(t, cmd); lines.Scan(); {
		n, err := strconv.ParseInt(lines.Text(), 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		until, expiry := clock.Instant(n), clock.Instant(lastArrival.Load()).Add(ttl)
		if until > expiry {
			t.Fatalf("it believes in its lease until %v after that may expire", until.Sub(expiry))
		}
		if first == 0 {
			first = until
		}
		if !frozen && until.Sub(first) > ttl/2 { // That takes two renewals.
			server.Freeze()
			frozen = true
		}
	}
	if err := cmd.Wait(); err != nil || !frozen {
		t.Fatalf("it ended with %v; renewed twice: %v", err, frozen)
	}
}

// The machine cannot be suspended here, so the clock that would show it is moved.
func TestPythonCountsSuspend(t *testing.T) {
	t.Parallel()
	r := testcluster.Run(t, python(t, "-c", `
import holder, sys, time
with holder.Lease(sys.argv[1:], "job", 600) as lease:
    print(lease.remaining() > 0)
    real = time.clock_gettime
    time.clock_gettime = lambda clock: real(clock) + 600 * (clock == time.CLOCK_BOOTTIME)
    print(lease.remaining() > 0)
`, testcluster.Start(t, 1).Nodes[0].Addr))
	if r.Stdout != "True\nFalse\n" {
		t.Fatalf("got %+v, want it to hold before the suspend and not after", r)
	}
}

func TestPythonEndings(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	hold := func(ttl string) (cmd *exec.Cmd, token string, lines *bufio.Scanner) {
		cmd = python(t, "holder.py", c.Nodes[0].Addr+",", "job", ttl)
		lines = startLines(t, cmd)
		lines.Scan()
		return cmd, strings.TrimPrefix(lines.Text(), "holding, with token "), lines
	}
	finish := func(cmd *exec.Cmd, lines *bufio.Scanner) (last []byte, status int) {
		for lines.Scan() {
			last = bytes.Clone(lines.Bytes())
		}
		_ = cmd.Wait() // The status is returned.
		return last, cmd.ProcessState.ExitCode()
	}

	cmd, token, lines := hold("600")
	c.Must("check", "job", token)
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if _, status := finish(cmd, lines); status != 143 || c.Run("check", "job", token).Status != 76 {
		t.Errorf("after SIGTERM its status is %d, want 143 and the lease released", status)
	}

	cmd, token, lines = hold("4")
	c.Must("revoke", "job", token, "--reason", "test")
	if last, status := finish(cmd, lines); status != 76 || !bytes.HasPrefix(last, []byte("stopped")) {
		t.Errorf("after a revoke it says %q with status %d, want it to stop with 76", last, status)
	}

	addr := c.Nodes[0].Addr
	for field, args := range map[string][]string{
		"ttl":       {addr, "job", "-5"},
		"name":      {addr, "", "5"},
		"endpoints": {"http://" + addr, "job", "5"},
	} {
		r := testcluster.Run(t, python(t, append([]string{"holder.py"}, args...)...))
		if r.Status != 1 || !strings.Contains(r.Stderr, field) || strings.Count(r.Stderr, "\n") != 1 {
			t.Errorf("%q gave %+v, want one line about %s", args, r, field)
		}
	}
}
