package engine

import (
	"testing"
	"testing/synctest"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

func TestATurnTakesHeartbeatsThenRenewalsThenALittleOfTheRest(t *testing.T) {
	b := newInbox()
	var flood []*replica.Call
	for range 10 * perTurn[bulk] {
		flood = append(flood, &replica.Call{Request: new(replica.Get)})
	}
	withdrawal, release := &replica.Call{Request: &replica.Release{RequestID: "r"}}, &replica.Call{Request: &replica.Release{Token: 1}}
	b.addCalls(append(flood, withdrawal, release))
	b.add(control, func(*node.Node) {})

	turn := b.take(nil)
	if len(turn) != 2+perTurn[bulk] || turn[0].Run == nil || turn[1].Call != release {
		t.Fatalf("the first turn has %d inputs, and begins with %+v", len(turn), turn[:2])
	}
	rest := turn[2:]
	for len(b.filled) > 0 {
		<-b.filled
		rest = b.take(rest)
	}
	for i, c := range append(flood, withdrawal) {
		if rest[i].Call != c {
			t.Fatalf("call %d is out of order", i)
		}
	}
}

func TestATurnCountsEachLeaseOfARenewal(t *testing.T) {
	b := newInbox()
	for range 10 {
		b.addCalls([]*replica.Call{{Request: &replica.RenewMany{Renewals: make([]replica.Renewal, perTurn[urgent]/2)}}})
	}
	if taken, left := len(b.take(nil)), len(b.close()); taken != 2 || left != 8 {
		t.Errorf("%d were taken, and %d left", taken, left)
	}
}

func TestPeersAreNotReadFromWhileTheCoreIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, hasRoom := newInbox(), false
		for range maxEnvelopes {
			b.add(control, func(*node.Node) {})
		}
		go func() { b.awaitRoom(); hasRoom = true }()
		if synctest.Wait(); hasRoom {
			t.Fatal("a full inbox has room")
		}
		b.take(nil)
		if synctest.Wait(); !hasRoom {
			t.Error("an empty one has none")
		}
	})
}
