//go:build unix

package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestAWipedLoneFounderRejoinsWithTheFlagsThatItHad(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Options{})
	c.Grow(3)
	founder, token := c.Nodes[0], c.Must("acquire", "job", "--ttl", "1h")
	founder.Wipe()
	founder.Restart()
	c.Must("check", "job", token, "--endpoints", founder.Addr)
	c.WaitWhole()
	if !strings.Contains(founder.Log(), "joining that one instead of founding another") {
		t.Error("it does not say what it did")
	}
}

func TestAFollowerStartedFromAnOlderCopyExitsAndSaysHowToRejoin(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	follower := c.Others(c.Leader())[0]
	follower.Kill()
	older := follower.CopyData()
	follower.Restart()
	// With the third node down, the grant rests on this one's word.
	third := c.Others(follower)[0]
	third.Stop()
	token := c.Must("acquire", "job", "--ttl", "1h")
	third.Restart()

	follower.ReplaceData(older)
	follower.WantRefusal(1, "older copy", "empty one")
	follower.Wipe()
	follower.Start()
	c.WaitWhole()
	c.Must("check", "job", token, "--endpoints", follower.Addr)
}

func TestACopyOfARunningNodeThatJoinsExitsWithTheReason(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	original, twin := c.Nodes[2], c.Outsider()
	id := original.ID()
	original.Kill()
	twin.ReplaceData(original.CopyData())
	original.Start()
	c.WaitWhole()

	twin.Flags = append(twin.PeerFlags(), "--join", c.Nodes[0].PeerAddr)
	twin.WantRefusal(64, "copy of a running member", `"n3"`)
	awaitMembers(t, c.Nodes[0], "n1", "n2", "n3")
	if original.ID() != id {
		t.Error("the original is not the member that it was")
	}
}

func TestARemovalJustAfterAnotherNodesDeathIsRefused(t *testing.T) {
	t.Parallel()
	// The death goes unnoticed for this long, however slowly the command starts.
	c := testcluster.Start(t, 3, "--election-timeout", "2s")
	leader := c.Leader()
	others := c.Others(leader)
	others[0].Kill()
	wantRefusal(t, c.Run("cluster", "remove", others[1].Name, "--endpoints", leader.Addr), 1, "would not be a majority")
	c.Must("acquire", "job")
}

func TestAFrozenNodesLateCopyOfAClaimIsNotGranted(t *testing.T) {
	t.Parallel()
	claim := tenure.Claim{Name: "job", TTL: time.Hour}
	for name, call := range map[string]func(context.Context, *tenure.Client) (asWanted bool){
		"retried elsewhere and released": func(ctx context.Context, client *tenure.Client) bool {
			return client.TryHold(ctx, claim, func(context.Context, *tenure.Lease) error { return nil }) == nil
		},
		"cancelled": func(ctx context.Context, client *tenure.Client) bool {
			ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
			defer cancel()
			_, err := client.TryAcquire(ctx, claim)
			return err != nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Start(t, 3)
			testenv.Eventually(t, "the version that remembers request ids", func() bool { return c.Leader().Status().GetClusterVersion() >= 2 })
			// A client that is connected sends its claim to the leader.
			client, frozen := c.Client(), c.Leader()
			for range 3 {
				_, err := client.Get(t.Context(), "job")
				noError(t, err)
			}
			frozen.Freeze()
			if !call(t.Context(), client) {
				t.Fatal("the call did not end as the test needs")
			}
			_, err := client.Get(t.Context(), "job")
			noError(t, err)
			time.Sleep(time.Second) // Nothing shows a withdrawal, and the copy must come after it.

			frozen.Thaw()
			c.WaitWhole()
			// This follows the copy through the node that woke.
			_, err = readAt(t, frozen, "job", tenurev1.Consistency_index)
			noError(t, err)
			c.Must("acquire", "job", "--wait", "10s")
		})
	}
}

func TestARequestIdWithOtherTermsIsRefusedByName(t *testing.T) {
	t.Parallel()
	at := testcluster.Start(t, 1).Nodes[0].Leases()
	for term, change := range map[string]func(*tenurev1.AcquireRequest){
		"ttl":   func(r *tenurev1.AcquireRequest) { r.Ttl = durationpb.New(time.Hour) },
		"value": func(r *tenurev1.AcquireRequest) { r.Value = "another" },
		"slots": func(r *tenurev1.AcquireRequest) { r.Slots = 3 },
	} {
		claim := &tenurev1.AcquireRequest{Name: "job-" + term[:1], Ttl: durationpb.New(time.Minute), Slots: 2, RequestId: "one id for both requests"}
		_, err := at.Acquire(t.Context(), connect.NewRequest(claim))
		noError(t, err)
		change(claim)
		_, err = at.Acquire(t.Context(), connect.NewRequest(claim))
		if t.Log(err); connect.CodeOf(err) != connect.CodeInvalidArgument || !strings.Contains(err.Error(), term) {
			t.Errorf("another %s is not refused by name", term)
		}
	}
}
