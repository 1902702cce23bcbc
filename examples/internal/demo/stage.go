//go:build unix

package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"time"
)

// patience is long because only a story that has gone wrong waits all of it.
const patience = time.Minute

// A Stage runs one story. A method that fails ends the story, with its error.
type Stage struct {
	ctx       context.Context
	dir       string
	began     time.Time
	processes []*Process
	port      int
	err       error

	mu sync.Mutex
	// scene is what processes have printed since the last Say.
	scene []line
}

type line struct {
	from *Process
	text string
}

func perform(ctx context.Context, story func(*Stage)) error {
	dir, err := os.MkdirTemp("", "tenure-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &Stage{ctx: ctx, dir: dir, began: time.Now(), port: 10000 + rand.N(20000)}
	var telling sync.WaitGroup
	telling.Go(func() { story(s) })
	telling.Wait()
	for _, p := range s.processes {
		p.Kill()
	}
	return s.err
}

// Check ends the story if err is not nil.
func (s *Stage) Check(err error) {
	if err != nil {
		s.err = err
		runtime.Goexit()
	}
}

// Path returns a path in a directory that lasts as long as the story.
func (s *Stage) Path(name string) string { return filepath.Join(s.dir, name) }

// FreeAddr returns a loopback address, with a port below those that outgoing
// connections take.
func (s *Stage) FreeAddr() string {
	for tries := 0; ; tries++ {
		s.port++
		addr := fmt.Sprint("127.0.0.1:", s.port)
		listener, err := net.Listen("tcp", addr)
		if err == nil || tries == 100 {
			s.Check(err)
			s.Check(listener.Close())
			return addr
		}
	}
}

// Server starts a Tenure server, as `tenure serve` would.
func (s *Stage) Server() (server *Process, endpoint string) {
	endpoint = s.FreeAddr()
	server = s.Start("server", serverArg, s.Path("server"), endpoint)
	server.Await("^ready")
	return server, endpoint
}

// Say narrates, and begins a new scene.
func (s *Stage) Say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scene = nil
	fmt.Printf("\n== "+format+"\n", args...)
}

func (s *Stage) show(from *Process, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scene = append(s.scene, line{from, text})
	fmt.Printf("%5.1fs  %-6s  %s\n", time.Since(s.began).Seconds(), from.Name, text)
}

// Until polls done until it reports true.
func (s *Stage) Until(what string, done func() bool) {
	for limit := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		s.Check(s.ctx.Err())
		if time.Now().After(limit) {
			s.Check(fmt.Errorf("gave up waiting for %s", what))
		}
	}
}

// Await returns the first process in this scene to print a line that matches pattern.
func (s *Stage) Await(pattern string) *Process { return s.await(nil, pattern) }

func (s *Stage) await(only *Process, pattern string) (from *Process) {
	s.Until(fmt.Sprintf("a line like %q", pattern), func() bool {
		from = s.whoPrinted(only, pattern)
		return from != nil
	})
	return from
}

func (s *Stage) whoPrinted(only *Process, pattern string) *Process {
	wanted := regexp.MustCompile(pattern)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.scene {
		if (only == nil || l.from == only) && wanted.MatchString(l.text) {
			return l.from
		}
	}
	return nil
}
