package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const (
	floodLimit   = 2000
	floodStreams = 10
	// floodMemoryCap is well under what one round of the flood's values and
	// replies would take if the server queued them: it sends hundreds of megabytes.
	floodMemoryCap = 256 << 20
	floodTTL       = 8 * time.Second
)

func peakResidentBytes(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	apitest.Check(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	apitest.Check(t, err)
	return kib << 10
}

// floodWithClaims sends a limit's worth of claims at a time, and counts the replies by code.
// The floods' messages are together over the node's memory for requests, so on busy cores
// one can wait too long for it. That ends its stream, and it goes on with another.
func floodWithClaims(open func() *apitest.BatchStream, prefix string, until time.Time) (map[connect.Code]int, error) {
	stream, codes, value := open(), map[connect.Code]int{}, strings.Repeat("v", 1024)
	for round := 0; round == 0 || time.Now().Before(until); round++ {
		batch := &tenurev1.CallBatch{}
		for i := range floodLimit {
			claim := apitest.Claim(fmt.Sprint(prefix, round, "/", i), "flood")
			claim.Value = value
			batch.Calls = append(batch.Calls, &tenurev1.Call{Id: uint64(i), Request: &tenurev1.Call_Acquire{Acquire: claim}})
		}
		_ = stream.Send(batch) // If the stream has ended, Receive says why.
		for answered := 0; answered < floodLimit; {
			replies, err := stream.Receive()
			if connect.CodeOf(err) == connect.CodeResourceExhausted && strings.Contains(err.Error(), "too many large requests") {
				codes[connect.CodeResourceExhausted]++
				stream = open()
				break
			} else if err != nil {
				return nil, err
			}
			for _, reply := range replies.Replies {
				codes[connect.Code(reply.GetRefusal().GetCode())]++
				answered++
			}
		}
	}
	return codes, nil
}

// askWithoutReading asks for a large lease over and over, until it is cut off.
func askWithoutReading(stream *apitest.BatchStream, name string) {
	batch := &tenurev1.CallBatch{}
	for range 400 {
		batch.Calls = append(batch.Calls, &tenurev1.Call{Request: &tenurev1.Call_Get{Get: &tenurev1.GetRequest{Name: name}}})
	}
	for stream.Send(batch) == nil {
	}
}

func TestOverloadCostsHoldersNothing(t *testing.T) {
	testenv.Slow(t)
	// The limit is soft: it hurries the collector, and hides nothing that is kept.
	testcluster.Binary(t)
	t.Setenv("GOMEMLIMIT", strconv.Itoa(floodMemoryCap*3/4))
	limit := strconv.Itoa(floodLimit)
	c := testcluster.Start(t, 1, "--max-calls", limit, "--max-in-flight", limit, "--max-leases", strconv.Itoa(5*floodLimit))
	n := c.Nodes[0]
	a, client := callAs(t, c, n, ""), c.Client()
	var held []*tenure.Lease
	for i := range 100 {
		l, err := client.TryAcquire(a.Ctx, tenure.Claim{Name: fmt.Sprint("live/", i), TTL: floodTTL, Value: strings.Repeat("v", 4096)})
		apitest.Check(t, err)
		held = append(held, l)
	}
	callAs(t, c, n, "").OpenWatch(&tenurev1.WatchRequest{}).Receive() // And never again.

	var flooding sync.WaitGroup
	deaf := callAs(t, c, n, "").OpenBatches()
	flooding.Go(func() { askWithoutReading(deaf, "live/0") })
	until := time.Now().Add(floodTTL + time.Second)
	for i := range floodStreams {
		caller := callAs(t, c, n, "")
		flooding.Go(func() {
			codes, err := floodWithClaims(caller.OpenBatches, fmt.Sprint("flood/", i, "/"), until)
			if delete(codes, 0); err != nil || len(codes) != 1 || codes[connect.CodeResourceExhausted] == 0 {
				t.Errorf("a flood was refused with %v, %v", codes, err)
			}
		})
	}
	flooding.Wait()
	if a.Ctx.Err() != nil {
		t.Fatal("the client that never reads was not cut off")
	}

	for _, l := range held {
		if l.Context().Err() != nil {
			t.Fatalf("%s was lost", l.Name())
		}
	}
	if expired := a.Metric("tenure_expiries_total"); expired > 0 {
		t.Errorf("%v leases expired", expired)
	}
	peak := peakResidentBytes(t, n.Pid())
	t.Logf("%v calls refused, %v leases, peak %d MiB", a.Metric("tenure_calls_exhausted_total"), a.Metric("tenure_leases"), peak>>20)
	if peak > floodMemoryCap {
		t.Errorf("the server grew to %d MiB", peak>>20)
	}
	testenv.Eventually(t, "the stalled watcher to be cut off, and all calls to be answered", func() bool {
		return a.Metric(`tenure_usage{resource="watchers"}`)+a.Metric(`tenure_usage{resource="calls"}`) == 0
	})
}

func TestAReleaseBeyondTheLimitOnCooldownsIsRefused(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "--max-cooldowns", "1")
	finish := func(name string) error {
		_, err := apitest.Try(a, rpc.Server.Release, &tenurev1.ReleaseRequest{Name: name, Token: a.MustAcquire(name, "A"), Cooldown: durationpb.New(time.Hour)})
		return err
	}
	apitest.Check(t, finish("first"))
	apitest.WantCode(t, finish("second"), connect.CodeResourceExhausted, "--max-cooldowns")
	if apitest.Must(a, rpc.Server.Get, &tenurev1.GetRequest{Name: "second"}).Lease == nil {
		t.Error("the name is free with no cooldown, so its job can run again at once")
	}
}

func TestOverloadLimitsNameTheirFlags(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "--max-watchers", "1", "--max-waiters", "1", "--max-leases", "1")
	a.MustAcquire("job", "A")
	apitest.WantCode(t, <-a.Queue(a.Ctx, "other", "B"), connect.CodeResourceExhausted, "--max-leases")
	a.Queue(a.Ctx, "job", "B")
	a.AwaitWaiters("job", "B")
	apitest.WantCode(t, <-a.Queue(a.Ctx, "job", "C"), connect.CodeResourceExhausted, "--max-waiters")
	a.OpenWatch(&tenurev1.WatchRequest{}).Expect("present job A")
	surplus := a.OpenWatch(&tenurev1.WatchRequest{})
	surplus.Receive()
	apitest.WantCode(t, surplus.Err(), connect.CodeResourceExhausted, "--max-watchers")
}
