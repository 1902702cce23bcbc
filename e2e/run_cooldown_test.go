//go:build linux

package e2e

import (
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// cable is a proxy that, while it is cut, loses all that it is given.
type cable struct {
	addr string

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

func newCable(t *testing.T, target string) *cable {
	c := &cable{addr: testenv.FreeAddr(t)}
	listener, err := net.Listen("tcp", c.addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close(); c.setCut(true) })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			c.connect(near, target)
		}
	}()
	return c
}

func (c *cable) connect(near net.Conn, target string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	far, err := net.Dial("tcp", target)
	if err != nil {
		near.Close()
		return
	}
	c.conns = append(c.conns, near, far)
	if !c.isCut {
		go func() { _, _ = io.Copy(near, far) }() // Both end when the cable is cut.
		go func() { _, _ = io.Copy(far, near) }()
	}
}

func (c *cable) setCut(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.isCut, c.conns = cut, nil
}

// succeedCutOff has a job succeed just after its network was cut, and returns
// once its lease has expired.
func succeedCutOff(t *testing.T, flags ...string) (*runStage, *runner, *cable) {
	t.Parallel()
	testenv.Need(t, "flock", "util-linux")
	// The node advertises the cable, so that the client finds no way around it.
	s := &runStage{Cluster: testcluster.New(t, testcluster.Options{}), t: t, dir: t.TempDir()}
	link := newCable(t, s.Nodes[0].Addr)
	s.Nodes[0].Flags = append(s.Nodes[0].Flags, "--advertise", link.addr)
	s.Start()
	a := s.start("a", append([]string{"--cooldown=1h", "--ttl=4s", "--guard-band=200ms", "--endpoints", link.addr}, flags...)...)
	a.token()
	link.setCut(true)
	s.must(os.WriteFile(a.file("exit"), []byte("0"), 0o600))
	testenv.Eventually(t, "the lease to expire", func() bool { return strings.Contains(s.Must("history", "job"), "expired") })
	return s, a, link
}

func TestRunStartsTheCooldownAfterItsLeaseHasExpired(t *testing.T) {
	s, a, link := succeedCutOff(t)
	link.setCut(false)
	a.wantExit(0, "")
	if said := a.read("stderr"); said != "" {
		t.Errorf("it said %q", said)
	}
	s.start("b").wantExit(0, `skipped: job was run by "a"`)
}

func TestRunStartsTheCooldownThoughALeftoverOutlastsTheLease(t *testing.T) {
	// The job's daemon uses all of the grace, so the lease is lost before the release.
	s, a, link := succeedCutOff(t, "--ttl=8s", "--grace=4500ms")
	link.setCut(false)
	a.wantExit(0, "")
	s.start("b").wantExit(0, "skipped")
}

func TestRunWarnsThatAnotherHasHadTheNameSinceItsSuccess(t *testing.T) {
	s, a, link := succeedCutOff(t)
	s.Must("run", "job", "--", "true")
	link.setCut(false)
	a.wantExit(0, "may be run again")
}

func TestRunStopsTryingToStartTheCooldownOnASignal(t *testing.T) {
	_, a, _ := succeedCutOff(t)
	a.signal(syscall.SIGTERM)
	a.wantExit(0, "may be run again")
}
