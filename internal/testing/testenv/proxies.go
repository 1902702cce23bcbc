package testenv

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Nginx starts nginx for the length of the test and returns its address. In
// config, which goes in its http block, {addr} stands for that address and {pem}
// for a file that holds pem.
func Nginx(t testing.TB, config string, pem []byte) string {
	t.Helper()
	nginx := Need(t, "nginx", "nginx")
	s := newServer(t, syscall.SIGKILL)
	path := s.writeConfig(`daemon off; master_process off; pid pid; error_log stderr notice;
events {}
http {
access_log off;
client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
`+config+"\n}\n", pem)
	s.start("getrlimit", nginx, "-p", s.dir, "-e", "stderr", "-c", path) // It logs that once it listens.
	return s.addr
}

// HAProxy is as Nginx, and config is the whole of its configuration.
func HAProxy(t testing.TB, config string, pem []byte) string {
	t.Helper()
	haproxy := Need(t, "haproxy", "haproxy")
	s := newServer(t, syscall.SIGKILL)
	path := s.writeConfig("global\n maxconn 400\n nbthread 1\n"+config, pem)
	s.start("", haproxy, "-db", "-f", path)
	Eventually(t, "haproxy to listen", func() bool { return accepts(s.addr) })
	return s.addr
}

func accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func (s *server) writeConfig(config string, pem []byte) (path string) {
	write := func(name string, content []byte) string {
		path := filepath.Join(s.dir, name)
		s.check(os.WriteFile(path, content, 0o644))
		s.check(os.Chmod(path, 0o644)) // Whatever the umask: the reader may be another user.
		return path
	}
	return write("config", []byte(strings.NewReplacer("{addr}", s.addr, "{pem}", write("pem", pem)).Replace(config)))
}
