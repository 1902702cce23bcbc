//go:build unix

package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// probeLimit bounds a question to a node, which may be frozen.
const probeLimit = 3 * time.Second

// Node is one server, through all of its restarts. Its methods are for the test's goroutine.
type Node struct {
	Name string
	// Addr is for clients. Peers reach the node at PeerAddr, which leads to PeerListen.
	Addr, PeerAddr, PeerListen string
	// RedisAddr, unless empty, is where the next Start serves the Redis protocol.
	RedisAddr string
	// Dir is the data directory.
	Dir string
	// Flags follow --data, --listen and the cluster's own flags at the next Start.
	Flags []string
	// Binary, unless empty, is what the next Start runs in place of today's command.
	Binary string
	// MaxFiles, unless zero, is the `ulimit -n` of the next Start.
	MaxFiles int

	cluster *Cluster
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
	frozen  bool
}

// Start starts the process, and does not wait for it to be ready.
func (n *Node) Start() {
	c := n.cluster
	c.t.Helper()
	if n.Running() {
		c.t.Fatalf("%s is running already", n.Name)
	}
	log, err := os.OpenFile(n.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	c.check(err)
	defer log.Close()
	args := append([]string{"serve", "--data", n.Dir, "--listen", n.Addr}, c.flags...)
	if n.RedisAddr != "" {
		args = append(args, "--redis-listen", n.RedisAddr)
	}
	// Not the test's context: cleanups may still need the node.
	cmd, exited := command(context.Background(), cmp.Or(n.Binary, Binary(c.t)), append(args, n.Flags...)), make(chan struct{})
	cmd.Env = append(cmd.Env, "PATH=") // Diagnose must not ask the machine's own chrony.
	if n.MaxFiles > 0 {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(n.MaxFiles)}, cmd.Args...)
	}
	cmd.Stdout, cmd.Stderr = log, log
	c.check(cmd.Start())
	n.cmd, n.exited, n.frozen = cmd, exited, false
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Wait reports the status.
	}()
}

// Running reports whether the process exists, frozen or not.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// Pid returns the id of the latest process.
func (n *Node) Pid() int { return n.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (n *Node) Signal(sig syscall.Signal) {
	if n.Running() {
		_ = n.cmd.Process.Signal(sig) // It fails only if the process has just exited.
	}
}

// Wait returns the exit status, once the process has exited.
func (n *Node) Wait() int {
	n.cluster.t.Helper()
	testenv.Eventually(n.cluster.t, n.Name+" to exit", func() bool { return !n.Running() })
	return n.cmd.ProcessState.ExitCode()
}

// Kill ends the process with SIGKILL.
func (n *Node) Kill() {
	if n.Running() {
		n.Signal(syscall.SIGKILL)
		<-n.exited
	}
}

// Stop ends the process with SIGTERM, after which it must exit with status 0.
func (n *Node) Stop() {
	n.cluster.t.Helper()
	n.Signal(syscall.SIGTERM)
	if status := n.Wait(); status != 0 {
		n.cluster.t.Fatalf("%s exited with status %d after SIGTERM", n.Name, status)
	}
}

// Restart kills the process if it is running, starts it, and waits until it is ready.
func (n *Node) Restart() {
	n.cluster.t.Helper()
	n.Kill()
	n.Start()
	n.WaitReady()
}

// Freeze stops the process with SIGSTOP.
func (n *Node) Freeze() {
	n.Signal(syscall.SIGSTOP)
	n.frozen = true
	// On a busy machine, other threads go on until the one that got the signal
	// has run. Only Linux shows them.
	testenv.Eventually(n.cluster.t, n.Name+" to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", n.Pid()))
		return !slices.ContainsFunc(threads, func(path string) bool {
			stat, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(stat), ") T ")
		})
	})
}

// Thaw lets a frozen process go on.
func (n *Node) Thaw() {
	n.Signal(syscall.SIGCONT)
	n.frozen = false
}

// Wipe kills the process and removes its data directory.
func (n *Node) Wipe() {
	n.cluster.t.Helper()
	n.Kill()
	n.cluster.check(os.RemoveAll(n.Dir))
}

// CopyData returns a copy of the data directory. The node must not be running.
func (n *Node) CopyData() string {
	n.cluster.t.Helper()
	dir := n.cluster.t.TempDir()
	n.cluster.check(os.CopyFS(dir, os.DirFS(n.Dir)))
	return dir
}

// ReplaceData kills the process, and puts a copy of dir in its data directory's place.
func (n *Node) ReplaceData(dir string) {
	n.cluster.t.Helper()
	n.Wipe()
	n.cluster.check(errors.Join(os.Mkdir(n.Dir, 0o700), os.CopyFS(n.Dir, os.DirFS(dir))))
}

// WantRefusal starts the node, which must exit with status, and with each of
// the given words in its last line.
func (n *Node) WantRefusal(status int, words ...string) {
	t := n.cluster.t
	t.Helper()
	n.Start()
	got, log := n.Wait(), strings.TrimSpace(n.Log())
	last := log[strings.LastIndex(log, "\n")+1:]
	t.Logf("%s exited with status %d: %s", n.Name, got, last)
	if got != status || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(last, w) }) {
		t.Fatalf("want status %d and the words %q", status, words)
	}
}

// Log returns all that the node has printed, over all of its starts.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.logPath) // There is none before the first start.
	return string(text)
}

// URL returns the base of the node's routes.
func (n *Node) URL() string {
	if n.cluster.TLS != nil {
		return "https://" + n.Addr
	}
	return "http://" + n.Addr
}

// Get fetches a path such as /readyz or /metrics. With no answer the status is 0.
func (n *Node) Get(path string) (status int, body string) {
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, n.URL()+path, nil)
	n.cluster.check(err)
	res, err := n.cluster.transport.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err.Error()
	}
	return res.StatusCode, strings.TrimSpace(string(text))
}

// WaitReady waits until /readyz answers 200.
func (n *Node) WaitReady() {
	t := n.cluster.t
	t.Helper()
	testenv.Eventually(t, n.Name+" to be ready", func() bool {
		if !n.Running() {
			t.Fatalf("%s is not running", n.Name)
		}
		status, _ := n.Get("/readyz")
		return status == http.StatusOK
	})
}

// Leases returns a client that calls this node alone, and never retries.
func (n *Node) Leases() tenurev1connect.LeaseServiceClient {
	return tenurev1connect.NewLeaseServiceClient(n.cluster.transport, n.URL())
}

// Admin is as Leases.
func (n *Node) Admin() tenurev1connect.AdminServiceClient {
	return tenurev1connect.NewAdminServiceClient(n.cluster.transport, n.URL())
}

// Status returns the cluster as this node sees it, or nil if it does not answer.
func (n *Node) Status() *tenurev1.StatusResponse {
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	res, err := n.Admin().Status(ctx, connect.NewRequest(&tenurev1.StatusRequest{}))
	if err != nil {
		return nil
	}
	return res.Msg
}
