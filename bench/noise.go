package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure"
)

// jobVariable has this program run a job, given as JSON, in place of a suite.
const jobVariable = "TENURE_BENCH_JOB"

// job is a load for a child process. The child prints a line once it is set up,
// and its tally when it has finished. It stops early when its input is closed.
type job struct {
	Load      string
	Endpoints []string
	Redis     []string
	Size      int
	Shrink    int
	Span      time.Duration
	// Open has the load go on until the input is closed, however long that is.
	Open bool
}

// tally is what became of a noisy caller's calls.
type tally struct {
	Done    int64 `json:"done"`
	Refused int64 `json:"refused"`
	Failed  int64 `json:"failed"`
	// Open calls were still under way at the end.
	Open         int64  `json:"open"`
	FirstFailure string `json:"firstFailure,omitempty"`
	// Held is how many leases it meant to keep, and Lost how many of them it did not.
	Held   int      `json:"held,omitempty"`
	Lost   int      `json:"lost,omitempty"`
	Shards *balance `json:"shards,omitempty"`
}

func (j job) spawn(ctx context.Context, nice int, meanwhile func(context.Context) error) (result tally, err error) {
	j.Open = meanwhile != nil
	self, err := os.Executable()
	encoded, jsonErr := json.Marshal(j)
	cmd := exec.CommandContext(ctx, self)
	if nice != 0 {
		cmd = exec.CommandContext(ctx, "nice", "-n", strconv.Itoa(nice), self)
	}
	var complaints strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(encoded)), &complaints
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err = errors.Join(err, jsonErr, inputErr, outputErr); err != nil {
		return result, err
	}
	if err := cmd.Start(); err != nil {
		return result, err
	}
	lines := json.NewDecoder(output)
	if err = lines.Decode(new(string)); err == nil && meanwhile != nil {
		err = errors.Join(meanwhile(ctx), input.Close())
	}
	err = errors.Join(err, lines.Decode(&result))
	switch waitErr := cmd.Wait(); {
	case waitErr == nil:
		return result, err
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	default:
		return result, fmt.Errorf("the load failed (%w): %.500s", waitErr, strings.TrimSpace(complaints.String()))
	}
}

// runJobIfChild does not return if this process was started for a job.
func runJobIfChild() {
	encoded := os.Getenv(jobVariable)
	if encoded == "" {
		return
	}
	log.SetFlags(0)
	n := &noise{out: json.NewEncoder(os.Stdout)}
	if err := json.Unmarshal([]byte(encoded), &n.job); err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	load := (*noise).writes
	if i := slices.IndexFunc(rows, func(r row) bool { return r.id == n.Load }); i >= 0 {
		load = rows[i].load
	}
	if err := load(n, ctx); err != nil {
		log.Fatal(err)
	}
	if err := n.out.Encode(n.tally()); err != nil {
		log.Fatal(err)
	}
	// Exiting is what ends the load's goroutines and connections.
	os.Exit(0)
}

// noise is a job that is running.
type noise struct {
	job
	out *json.Encoder

	done, refused, failed, open atomic.Int64
	firstFailure                atomic.Pointer[string]
	balance                     *balance

	mu   sync.Mutex
	held []*tenure.Lease
}

func (n *noise) tally() tally {
	t := tally{Done: n.done.Load(), Refused: n.refused.Load(), Failed: n.failed.Load(), Open: n.open.Load(), Shards: n.balance}
	if failure := n.firstFailure.Load(); failure != nil {
		t.FirstFailure = *failure
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	t.Held = len(n.held)
	for _, l := range n.held {
		if l.Context().Err() != nil {
			t.Lost++
		}
	}
	return t
}

// keep notes a lease that the noisy caller must not lose either.
func (n *noise) keep(l *tenure.Lease) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held = append(n.held, l)
}

func (n *noise) shrunk(count int) int { return max(count/n.Shrink, 2) }

// errRefused is an answer over HTTP that says that the node is at a limit.
var errRefused = errors.New("refused")

// isRefusal knows the Go client's refusals from its outages by the flag that they name.
func isRefusal(err error) bool {
	return errors.Is(err, errRefused) || errors.Is(err, tenure.ErrUnavailable) && strings.Contains(err.Error(), "--max-")
}

// record counts the end of a call, and reports whether it got a proper answer.
func (n *noise) record(err error) bool {
	switch {
	case err == nil:
		n.done.Add(1)
	case isRefusal(err):
		n.refused.Add(1)
	default:
		n.failed.Add(1)
		n.firstFailure.CompareAndSwap(nil, new(fmt.Sprintf("%.200s", err)))
		return false
	}
	return true
}

// repeat starts callers that each call again as soon as they have an answer, a
// refusal included.
func (n *noise) repeat(callers int, call func(ctx context.Context, caller int) error) {
	for i := range callers {
		go func() {
			for {
				n.open.Add(1)
				err := call(context.Background(), i)
				n.open.Add(-1)
				if !n.record(err) {
					time.Sleep(10 * time.Millisecond)
				}
			}
		}()
	}
}

// flood is repeat for the job's size and span.
func (n *noise) flood(ctx context.Context, call func(ctx context.Context, caller int) error) error {
	n.repeat(n.Size, call)
	return n.last(ctx)
}

// last says that the load is set up, and returns when it has gone on for long enough.
func (n *noise) last(ctx context.Context) error {
	if err := n.out.Encode("ready"); err != nil {
		return err
	}
	if n.Open {
		<-ctx.Done()
		return nil
	}
	return pause(ctx, n.Span)
}
