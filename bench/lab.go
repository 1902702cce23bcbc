package main

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// lab is a scratch directory, and the server binaries built into it.
type lab struct {
	options
	dir   string
	built map[string]string
}

func newLab(o options) (*lab, error) {
	dir, err := os.MkdirTemp("", "tenure-bench-")
	return &lab{options: o, dir: dir, built: map[string]string{}}, err
}

func (l *lab) close() { _ = os.RemoveAll(l.dir) }

// build compiles ./cmd/name of the module in moduleDir, once.
func (l *lab) build(ctx context.Context, moduleDir, name string) (string, error) {
	if l.built[name] == "" {
		log.Printf("building %s", name)
		binary := filepath.Join(l.dir, name)
		cmd := exec.CommandContext(ctx, "go", "-C", moduleDir, "build", "-o", binary, "./cmd/"+name)
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s (run this from the bench directory): %w\n%s", name, err, out)
		}
		l.built[name] = binary
	}
	return l.built[name], nil
}

// server is one server process, which may be started again.
type server struct {
	name, addr, peerAddr, redisAddr, dir string
	args                                 []string
	cmd                                  *exec.Cmd
}

// servers is a cluster's processes.
type servers []*server

// newServers picks directories and loopback ports.
func (l *lab) newServers(n int) (servers, error) {
	var all servers
	for i := range n {
		dir, err := os.MkdirTemp(l.dir, "node-")
		if err != nil {
			return nil, err
		}
		s := &server{name: "n" + strconv.Itoa(i+1), dir: dir}
		for _, addr := range []*string{&s.addr, &s.peerAddr, &s.redisAddr} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return nil, err
			}
			defer listener.Close() // Held to the end, so that no port comes up twice.
			*addr = listener.Addr().String()
		}
		all = append(all, s)
	}
	return all, nil
}

func (s *server) data() string { return filepath.Join(s.dir, "data") }

func (s *server) start() error {
	output, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer output.Close()
	s.cmd = exec.Command(s.args[0], s.args[1:]...)
	s.cmd.Stdout, s.cmd.Stderr = output, output
	return s.cmd.Start()
}

// accepts is for a server that is ready once it listens.
func (s *server) accepts(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (s *server) kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// usage returns the process's resident bytes and processor time.
func (s *server) usage() (resident int, cpu time.Duration, err error) {
	process, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	stat, err := process.Stat()
	return stat.ResidentMemory(), time.Duration(stat.CPUTime() * float64(time.Second)), err
}

// peakBytes is the most that the process has had resident, or 0 if it has ended.
func (s *server) peakBytes() int {
	process, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return int(status.VmHWM)
}

func (s *server) diskBytes() (total int64) {
	// Files come and go under a running server, so errors are passed over.
	_ = filepath.WalkDir(s.data(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// launch starts the servers, and waits until ready succeeds.
func (all servers) launch(ctx context.Context, ready func(context.Context) error) error {
	var err error
	for _, s := range all {
		if err == nil {
			err = s.start()
		}
	}
	if err == nil {
		err = await(ctx, ready)
	}
	if err != nil {
		output, _ := os.ReadFile(filepath.Join(all[0].dir, "log"))
		all.stop()
		return fmt.Errorf("starting %s: %w\n%s", all[0].args[0], err, output)
	}
	return nil
}

func (all servers) stop() {
	for _, s := range all {
		s.kill()
		_ = os.RemoveAll(s.dir)
	}
}

func (all servers) addrs() (addrs []string) {
	for _, s := range all {
		addrs = append(addrs, s.addr)
	}
	return addrs
}

// list joins one piece of text for each server with commas.
func (all servers) list(piece func(*server) string) string {
	var pieces []string
	for _, s := range all {
		pieces = append(pieces, piece(s))
	}
	return strings.Join(pieces, ",")
}

// await tries until it succeeds, for a minute at most.
func await(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := try(attempt)
		cancel()
		if err == nil || pause(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
