package bootstrap

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
	"github.com/tenure-lease/tenure/internal/server/peer"
)

const oldCluster, wipedID = 99, 7

// newCaller serves a node of the cluster that a wiped node, db1, belonged to.
// It knows the members once it has been asked for them more than ignorant times.
func newCaller(t *testing.T, ignorant int64) (peer.Caller, *httptest.Server) {
	s := httptest.NewUnstartedServer(nil)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	self := registry.Member{ID: 8, Name: "db2", PeerAddr: s.Listener.Addr().String()}
	b := New(Config{Self: self}, durable.Identity{Node: self.ID, Cluster: oldCluster, Ranges: 1})
	var asked atomic.Int64
	b.Admit(Cluster{
		Join:      func(context.Context, registry.Member, version.Number) error { return nil },
		HasLeader: func() bool { return true },
		Members: func() []registry.Member {
			if asked.Add(1) <= ignorant {
				return nil
			}
			return []registry.Member{self, {ID: wipedID, Name: "db1", PeerAddr: self.PeerAddr}}
		},
	})
	_, s.Config.Handler = b.Handler()
	s.Start()
	t.Cleanup(s.Close)
	return peer.Caller{Cluster: oldCluster, From: self.ID, To: wipedID, Addr: self.PeerAddr}, s
}

func newWiped(patience time.Duration) *Bootstrap {
	self := registry.Member{ID: 1, Name: "db1", PeerAddr: "db1:7421"}
	return New(Config{Self: self, Patience: patience, Log: slog.New(slog.DiscardHandler)}, durable.Identity{Node: self.ID})
}

func TestAWipedNodeWaitsForACallerThatDoesNotKnowTheMembersYet(t *testing.T) {
	caller, _ := newCaller(t, 2)
	if state, err := newWiped(time.Minute).rejoin(t.Context(), caller); err != nil || state.Identity.Cluster != oldCluster {
		t.Errorf("got %+v, %v", state.Identity, err)
	}
}

func TestAWipedNodeAsksTheNextCallerIfTheFirstHasStopped(t *testing.T) {
	stopped, server := newCaller(t, 0)
	next, _ := newCaller(t, 0)
	server.Close()
	b := newWiped(time.Minute)
	b.keep(next)
	if state, err := b.rejoin(t.Context(), stopped); err != nil || state.Identity.Cluster != oldCluster {
		t.Errorf("got %+v, %v", state.Identity, err)
	}
}

func TestAWipedNodeFoundsNothingIfNoCallerCanSayWhomItExpects(t *testing.T) {
	caller, _ := newCaller(t, 1<<30)
	if _, err := newWiped(retryPause).rejoin(t.Context(), caller); err == nil || !strings.Contains(err.Error(), "still counts on a member at this peer address") {
		t.Errorf("got %v", err)
	}
}

func TestWhichFounderHasTakenAMembersPlace(t *testing.T) {
	member := registry.Member{ID: 7, Name: "db1", PeerAddr: "db1:7421"}
	at := func(name, addr string) registry.Member { return registry.Member{ID: 1, Name: name, PeerAddr: addr} }
	for name, c := range map[string]struct {
		began, now registry.Member
		want       bool
	}{
		"with the same flags":        {at("db1", "db1:7421"), at("db1", "db1:7421"), true},
		"restarted with no name":     {at("db1", "db1:7421"), at("", "db1:7421"), true},
		"with another spelling":      {at("db1", "10.0.0.1:7421"), at("db1", "10.0.0.1:7421"), true},
		"given its flags too late":   {at("n1", ""), at("db1", "db1:7421"), true},
		"under another name":         {at("other", "db1:7421"), at("other", "db1:7421"), false},
		"moved to the address since": {at("db1", "old:7421"), at("db1", "db1:7421"), false},
	} {
		id := genesis(1, []registry.Member{c.began}, 1).Identity
		if got := New(Config{Self: c.now}, id).tookPlaceOf(member, id); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
