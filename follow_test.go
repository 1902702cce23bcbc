package tenure_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/tenuretest"
)

func follow(t *testing.T, c *tenure.Client, name string) *tenure.Follower {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // It bounds only the start.
	f, err := c.Follow(ctx, name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Close)
	return f
}

func awaitLeader(t *testing.T, f *tenure.Follower, value string) {
	t.Helper()
	for {
		changed := f.Changed()
		leader, ok := f.Leader()
		if leader.Value == value && ok == (value != "") {
			return
		}
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatalf("the leader is %+v, want %q", leader, value)
		}
	}
}

func TestFollowerKeepsUpThroughUpdatesHandoversAndAnOutage(t *testing.T) {
	t.Parallel()
	server := tenuretest.New(t)
	c := server.Client
	l := take(t, c, tenure.Claim{Name: "job", Value: "a:1"})
	f := follow(t, c, "job")
	if leader, ok := f.Leader(); !ok || leader.Token != l.Token() {
		t.Fatalf("at the start, the leader is %+v", leader)
	}
	update(t, l, tenure.Change{Value: new("a:2")})
	awaitLeader(t, f, "a:2")

	server.StartOutage()
	server.Advance(2 * time.Minute)
	awaitLeader(t, f, "a:2")
	server.EndOutage()
	awaitLeader(t, f, "")

	take(t, c, tenure.Claim{Name: "job", Value: "b:1"})
	awaitLeader(t, f, "b:1")
	c.Close()
	if awaitLeader(t, f, ""); !errors.Is(f.Err(), tenure.ErrClosed) {
		t.Errorf("after Close: %v", f.Err())
	}
}

func TestAwaitPassesOverReadersSlotsAndALeaderThatIsNotReady(t *testing.T) {
	t.Parallel()
	c := tenuretest.New(t).Client
	f, found := follow(t, c, "job"), make(chan tenure.Info)
	go func() {
		leader, _ := f.Await(t.Context())
		found <- leader
	}()
	release(t, take(t, c, tenure.Claim{Name: "job", Value: "slot", Slots: 1}))
	release(t, take(t, c, tenure.Claim{Name: "job", Value: "reader", Shared: true}))
	update(t, take(t, c, tenure.Claim{Name: "job"}), tenure.Change{Value: new("ready")})
	if leader := <-found; leader.Value != "ready" {
		t.Errorf("found %+v", leader)
	}
	f.Close()
	if _, err := f.Await(t.Context()); !errors.Is(err, tenure.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	if _, err := c.Follow(t.Context(), ""); !errors.Is(err, tenure.ErrInvalid) {
		t.Errorf("with no name: %v", err)
	}
}
