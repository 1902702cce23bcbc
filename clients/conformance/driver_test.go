//go:build linux

package conformance

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const (
	// patience is long because only a failing test waits all of it.
	patience = time.Minute
	// long is a TTL that no test outlasts, so what ends under it did not expire.
	long = 10 * time.Minute
	// backlog is how many events of one command may be unread.
	backlog = 4096
)

// starting lets few drivers start at once. An interpreter takes a core for a moment,
// and dozens of them would starve the tests whose leases are running.
var starting = make(chan struct{}, 1)

// A driver is the process of one client.
type driver struct {
	client
	cmd    *exec.Cmd
	input  io.WriteCloser
	exited chan struct{}

	mu    sync.Mutex
	tasks []*task // by id; the first only gets "ready"
}

func endpoints(addrs ...string) string { return "TENURE_ENDPOINTS=" + strings.Join(addrs, ",") }

// start runs the client's driver until the test ends. If that fails, its log is printed.
func (c client) start(t *testing.T, env ...string) *driver {
	t.Helper()
	argv := c.command(t)
	d := &driver{client: c, cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	d.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TENURE_") }), env...)
	d.cmd.Env = append(d.cmd.Env, "PYTHONDONTWRITEBYTECODE=") // Or each start would compile every module again.
	// In a group of its own, a signal also reaches a driver that a shell has started.
	d.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	d.cmd.Stderr = log
	d.input, err = d.cmd.StdinPipe()
	must(t, err)
	output, err := d.cmd.StdoutPipe()
	must(t, err)
	first := d.newTask(t)

	starting <- struct{}{}
	defer func() { <-starting }()
	must(t, d.cmd.Start())
	go d.read(t, output)
	t.Cleanup(func() {
		d.stop(t)
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("log of the %s driver:\n%s", c.name, text)
		}
	})
	first.expect("ready")
	return d
}

func (d *driver) read(t *testing.T, output io.Reader) {
	defer close(d.exited)
	lines := bufio.NewScanner(output)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		e := event{at: time.Now()}
		err := json.Unmarshal(lines.Bytes(), &e)
		if err == nil {
			err = d.deliver(e)
		}
		if err != nil {
			t.Errorf("the %s driver printed %q: %v", d.name, lines.Text(), err)
		}
	}
}

func (d *driver) deliver(e event) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e.ID < 0 || e.ID >= len(d.tasks) {
		return errors.New("no command has that id")
	}
	queue := d.tasks[e.ID].events
	if e.Event == "state" || e.Event == "updated" {
		queue = d.tasks[e.ID].answers
	}
	select {
	case queue <- e:
		return nil
	default:
		return errors.New("that is too many events")
	}
}

func (d *driver) stop(t *testing.T) {
	d.signal(syscall.SIGCONT)
	d.input.Close()
	select {
	case <-d.exited:
	case <-time.After(patience):
		t.Errorf("the %s driver did not exit when its input ended", d.name)
	}
	d.signal(syscall.SIGKILL)
	<-d.exited
	_ = d.cmd.Wait() // The protocol asks for no status.
}

func (d *driver) signal(sig syscall.Signal) {
	_ = syscall.Kill(-d.cmd.Process.Pid, sig) // It fails only if the driver has exited.
}

// pause returns once the driver has stopped, as a process does in a long collection or a migration.
func (d *driver) pause(t *testing.T) {
	d.signal(syscall.SIGSTOP)
	testenv.Eventually(t, "the driver to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", d.cmd.Process.Pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			stat, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(stat), ") T ")
		})
	})
}

func (d *driver) resume() { d.signal(syscall.SIGCONT) }

func (d *driver) newTask(t *testing.T) *task {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := &task{t: t, driver: d, id: len(d.tasks), events: make(chan event, 8), answers: make(chan event, 1)}
	d.tasks = append(d.tasks, k)
	return k
}

// begin sends a command that starts something.
func (d *driver) begin(t *testing.T, c command) *task {
	k := d.newTask(t)
	if c.Op == "watch" {
		d.mu.Lock()
		k.events = make(chan event, backlog)
		d.mu.Unlock()
	}
	k.send(c)
	return k
}

// claim begins a hold.
func (d *driver) claim(t *testing.T, c command) *task {
	c.Op = "hold"
	return d.begin(t, c)
}

// hold begins a hold, and waits for its work to start.
func (d *driver) hold(t *testing.T, c command) *task {
	t.Helper()
	k := d.claim(t, c)
	k.held()
	return k
}

// A task is one command, and the events that bear its id.
type task struct {
	t      *testing.T
	driver *driver
	id     int
	// answers has those to ask and update, and events the rest.
	events, answers chan event
	// grant is the latest "held".
	grant event
}

func (k *task) send(c command) {
	c.ID = k.id
	// One short write is atomic. If the driver has gone, the wait for its answer says so.
	_ = json.NewEncoder(k.driver.input).Encode(c)
}

func (k *task) receive(queue chan event) (event, error) {
	select {
	case e := <-queue:
		return e, nil
	case <-k.driver.exited:
		return event{}, fmt.Errorf("the %s driver has exited", k.driver.name)
	case <-time.After(patience):
		return event{}, fmt.Errorf("the %s driver said nothing for %v", k.driver.name, patience)
	}
}

func (k *task) take(queue chan event, kind string) event {
	k.t.Helper()
	e, err := k.receive(queue)
	if err != nil {
		k.t.Fatalf("waiting for %q: %v", kind, err)
	}
	if e.Event != kind {
		k.t.Fatalf("%s: got %q %s %s, want %q", k.driver.name, e.Event, e.Error, e.Message, kind)
	}
	return e
}

func (k *task) expect(kind string) event {
	k.t.Helper()
	return k.take(k.events, kind)
}

func (k *task) held() event {
	k.t.Helper()
	k.grant = k.expect("held")
	return k.grant
}

// quiet fails if anything has happened that the test has not read.
func (k *task) quiet(while string) {
	k.t.Helper()
	if len(k.events) > 0 {
		e := <-k.events
		k.t.Fatalf("%s: got %q %s %s while %s", k.driver.name, e.Event, e.Error, e.Message, while)
	}
}

// ends waits for "done" with that error, or with none if it is empty.
func (k *task) ends(kind string) event {
	k.t.Helper()
	e := k.expect("done")
	if e.Error != kind {
		k.t.Fatalf("%s: it ended with error %q (%s), want %q", k.driver.name, e.Error, e.Message, kind)
	}
	return e
}

// finish lets the work return, and expects that error.
func (k *task) finish(kind string) {
	k.t.Helper()
	k.send(command{Op: "finish"})
	k.ends(kind)
}

func (k *task) fail() {
	k.t.Helper()
	k.send(command{Op: "finish", Failed: true})
	k.ends("failed")
}

// ask also returns a time that is no later than the client's safe deadline, however
// slow the driver is to answer.
func (k *task) ask() (state event, safeUntil time.Time) {
	k.t.Helper()
	asked := time.Now()
	k.send(command{Op: "ask"})
	state = k.take(k.answers, "state")
	return state, asked.Add(state.Remaining.duration())
}

func (k *task) update(c command) {
	k.t.Helper()
	c.Op = "update"
	k.send(c)
	if e := k.take(k.answers, "updated"); e.Error != "" {
		k.t.Fatalf("the update failed with %q: %s", e.Error, e.Message)
	}
}

// keeps waits until the client believes in its lease beyond a moment.
func (k *task) keeps(beyond time.Time) {
	k.t.Helper()
	testenv.Eventually(k.t, "the lease to be renewed", func() bool {
		state, until := k.ask()
		if state.Lost {
			k.t.Fatalf("%s lost its lease", k.driver.name)
		}
		return until.After(beyond)
	})
	k.quiet("the lease was held")
}

// sees reads a watch up to a change.
func (k *task) sees(kind, name string) {
	k.t.Helper()
	for e := (event{}); e.Kind != kind || e.Name != name; {
		e = k.expect("change")
	}
}
