package shard_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/shard"
	"github.com/tenure-lease/tenure/tenuretest"
)

var thousand = shard.Group{Name: "thousand", Shards: 1000, TTL: 4 * time.Second}

const workerFlag = "-be-a-worker"

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == workerFlag {
		log.Fatal(beAWorker(os.Args[2], os.Args[3]))
	}
	m.Run()
}

// belief is a worker's report that it holds a shard. All processes of one
// machine read the same elapsed clock.
type belief struct {
	Shard       int
	Token       tenure.Token
	From, Until clock.Instant
	// Written and Refused say what became of its writes.
	Written, Refused bool
	// RefusedEarly means that it still believed in the lease after a refusal.
	RefusedEarly bool
	worker       int
}

// beAWorker writes to each shard when it gets it, and again when it is told to
// stop, without asking whether it still holds it.
func beAWorker(endpoint, resource string) error {
	client, err := tenure.New(tenure.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	connections := &http.Transport{MaxConnsPerHost: 8, MaxIdleConnsPerHost: 8}
	reports := log.New(os.Stdout, "", 0)
	return shard.Run(context.Background(), client, thousand, func(ctx context.Context, n int, lease *tenure.Lease) error {
		b := belief{Shard: n, Token: lease.Token(), From: clock.Now()}
		report := func() {
			if now, left := clock.Now(), lease.Remaining(); left > 0 {
				b.Until = now.Add(left)
			}
			line, _ := json.Marshal(b)
			reports.Print(string(line))
		}
		write := func() {
			writer := http.Client{Transport: fence.Transport(lease.Token(), connections)}
			res, err := writer.Post(fmt.Sprint(resource, "/", n), "", nil)
			if err == nil {
				b.Written = true
				res.Body.Close()
			} else if errors.Is(err, fence.ErrStale) {
				b.Refused, b.RefusedEarly = true, lease.Remaining() > 0
			}
		}
		moved := lease.DeadlineMoved()
		report()
		for write(); ctx.Err() == nil; {
			report()
			select {
			case <-moved:
			case <-ctx.Done():
			}
		}
		write()
		b.Until = min(b.Until, clock.Now())
		line, _ := json.Marshal(b)
		reports.Print(string(line))
		return nil
	})
}

// fleet starts worker processes, and keeps the last report of each tenure.
type fleet struct {
	*testing.T
	endpoint, resource string

	mu      sync.Mutex
	beliefs [1000]map[tenure.Token]belief
}

func (f *fleet) start() *os.Process {
	cmd := exec.CommandContext(f.Context(), os.Args[0], workerFlag, f.endpoint, f.resource)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		f.Fatal(err)
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			b := belief{worker: cmd.Process.Pid}
			if err := json.Unmarshal(lines.Bytes(), &b); err != nil {
				f.Error(err)
			}
			f.mu.Lock()
			f.beliefs[b.Shard][b.Token] = b
			f.mu.Unlock()
		}
		_ = cmd.Wait() // It ends by being killed.
	})
	f.Cleanup(reading.Wait)
	return cmd.Process
}

func (f *fleet) signal(p *os.Process, sig syscall.Signal) {
	if err := p.Signal(sig); err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) count(match func(belief) bool) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, tenures := range f.beliefs {
		for _, b := range tenures {
			if match(b) {
				n++
			}
		}
	}
	return n
}

// awaitBalance waits until these workers have even shares, and have written to them.
func (f *fleet) awaitBalance(after string, workers ...*os.Process) {
	f.Helper()
	began := time.Now()
	testenv.Eventually(f, "balance after "+after, func() bool {
		total, now := 0, clock.Now()
		for _, w := range workers {
			share := f.count(func(b belief) bool { return b.worker == w.Pid && b.Written && b.Until > now })
			if total += share; share < thousand.Shards/len(workers) || share > (thousand.Shards-1)/len(workers)+1 {
				return false
			}
		}
		return total == thousand.Shards
	})
	f.Logf("balanced %v after %s", time.Since(began).Round(time.Millisecond), after)
}

func TestWorkersAreAddedKilledAndFrozen(t *testing.T) {
	t.Parallel()
	routes := http.NewServeMux()
	resource := httptest.NewServer(routes)
	t.Cleanup(resource.Close)
	f := &fleet{T: t, endpoint: tenuretest.New(t).Endpoint(), resource: resource.URL}
	for n := range f.beliefs {
		f.beliefs[n] = map[tenure.Token]belief{}
		guard := fence.New(0, func(int64) error { return nil })
		routes.Handle("/"+strconv.Itoa(n), guard.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}

	a, b, c := f.start(), f.start(), f.start()
	f.awaitBalance("the start", a, b, c)
	d := f.start()
	f.awaitBalance("a join", a, b, c, d)
	f.signal(a, syscall.SIGKILL)
	f.awaitBalance("a kill", b, c, d)
	f.signal(b, syscall.SIGSTOP)
	f.awaitBalance("a freeze", c, d)
	f.signal(b, syscall.SIGCONT)
	f.awaitBalance("the thaw", b, c, d)
	testenv.Eventually(t, "the woken worker's writes to be refused", func() bool {
		return f.count(func(x belief) bool { return x.worker == b.Pid && x.Refused }) >= thousand.Shards/3
	})

	if n := f.count(func(x belief) bool { return x.RefusedEarly }); n > 0 {
		t.Errorf("%d writes were refused while their leases were believed in", n)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, tenures := range f.beliefs {
		var last belief
		for _, next := range slices.SortedFunc(maps.Values(tenures), func(x, y belief) int { return cmp.Compare(x.Token, y.Token) }) {
			if next.From < last.Until {
				t.Errorf("%+v overlaps %+v", next, last)
			}
			last = next
		}
	}
}
