package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Postgres starts a PostgreSQL server for the length of the test and returns
// its address. It trusts every local connection; its superuser is "postgres".
func Postgres(t testing.TB) string {
	t.Helper()
	initdb, postgres := Need(t, "initdb", "postgresql"), Need(t, "postgres", "postgresql")
	// SIGQUIT, unlike SIGKILL, ends the backends and frees shared memory.
	s := newServer(t, syscall.SIGQUIT)
	setUp := s.command(initdb, "-D", "data", "-U", "postgres", "--auth=trust", "--no-sync", "--locale=C", "-E", "UTF8")
	if out, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.start("ready to accept connections", postgres, "-D", "data", "-h", s.host, "-p", s.port,
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=16MB", "-c", "max_connections=200")
	return s.addr
}

// PgBouncer starts a pooler in transaction mode before the databases of the
// server at postgresAddr, and returns its address.
func PgBouncer(t testing.TB, postgresAddr string) string {
	t.Helper()
	pgbouncer := Need(t, "pgbouncer", "pgbouncer")
	s := newServer(t, syscall.SIGKILL)
	host, port := splitAddr(t, postgresAddr)
	// Round robin moves a client to another backend as often as it can.
	config := fmt.Sprintf(`[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`, host, port, s.host, s.port)
	path := filepath.Join(s.dir, "pgbouncer.ini")
	s.check(os.WriteFile(path, []byte(config), 0o644))
	s.check(os.Chmod(path, 0o644)) // Whatever the umask: the reader may be another user.
	s.start("process up", pgbouncer, path)
	return s.addr
}

// Redis starts a Redis server for the length of the test and returns its
// address. options are further arguments of redis-server.
func Redis(t testing.TB, options ...string) string {
	t.Helper()
	redis := Need(t, "redis-server", "redis-server")
	s := newServer(t, syscall.SIGKILL)
	s.start("Ready to accept connections", redis, append([]string{"--bind", s.host, "--port", s.port, "--save", ""}, options...)...)
	return s.addr
}

// RedisCluster starts a Redis Cluster whose one node serves every slot, and
// returns its address.
func RedisCluster(t testing.TB) string {
	t.Helper()
	cli := Need(t, "redis-cli", "redis-tools")
	host, busPort := splitAddr(t, FreeAddr(t))
	addr := Redis(t, "--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-announce-ip", host)
	_, port := splitAddr(t, addr)
	cluster := func(args ...string) string {
		out, err := exec.Command(cli, append([]string{"-h", host, "-p", port, "cluster"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("redis-cli cluster %v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	cluster("addslotsrange", "0", "16383")
	Eventually(t, "the Redis Cluster to form", func() bool { return strings.Contains(cluster("info"), "cluster_state:ok") })
	return addr
}

// A server is an outside program with a directory and a port of its own.
type server struct {
	t                testing.TB
	dir              string
	addr, host, port string
	stop             syscall.Signal
}

func newServer(t testing.TB, stop syscall.Signal) *server {
	t.Helper()
	s := &server{t: t, addr: FreeAddr(t), stop: stop}
	s.host, s.port = splitAddr(t, s.addr)
	// Not t.TempDir, whose parent no other user may enter.
	dir, err := os.MkdirTemp("", "tenure-test-")
	s.check(err)
	t.Cleanup(func() { s.check(os.RemoveAll(dir)) })
	s.dir = dir
	return s
}

func (s *server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = serverAttr(s.t, s.dir, s.stop)
	return cmd
}

// start runs the program until the test ends, and waits for it to log ready.
// An open port would say less: PostgreSQL listens while it still refuses.
func (s *server) start(ready, program string, args ...string) {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.check(err)
	defer log.Close()
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	s.check(cmd.Start())

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It only ever ends by a signal, or with its reason in the log.
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Signal(s.stop)
		force := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
		<-exited
		force.Stop()
	})
	Eventually(s.t, program+" to start", func() bool {
		select {
		case <-exited:
			s.t.Fatalf("%s: %v\n%s", program, cmd.ProcessState, s.read(log.Name()))
		default:
		}
		return strings.Contains(s.read(log.Name()), ready)
	})
}

func (s *server) read(path string) string {
	text, err := os.ReadFile(path)
	s.check(err)
	return string(text)
}

func (s *server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func splitAddr(t testing.TB, addr string) (host, port string) {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		t.Fatal(err)
	}
	return host, port
}
