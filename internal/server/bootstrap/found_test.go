package bootstrap

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

// newFounders returns three founders that answer Hello, and have yet to ask.
func newFounders(t *testing.T) []*Bootstrap {
	var list []registry.Member
	var servers []*httptest.Server
	for _, name := range []string{"a", "b", "c"} {
		s := httptest.NewUnstartedServer(nil)
		s.Config.Protocols = new(http.Protocols)
		s.Config.Protocols.SetUnencryptedHTTP2(true)
		servers, list = append(servers, s), append(list, registry.Member{Name: name, PeerAddr: s.Listener.Addr().String()})
	}
	var all []*Bootstrap
	for i, self := range list {
		self.ID = registry.NodeID(30 - i)
		b := New(Config{Self: self, Founders: list, Ranges: 2, Log: slog.New(slog.DiscardHandler)}, durable.Identity{Node: self.ID})
		_, servers[i].Config.Handler = b.Handler()
		servers[i].Start()
		t.Cleanup(servers[i].Close)
		all = append(all, b)
	}
	return all
}

func TestEveryFounderStartsFromTheSameBytes(t *testing.T) {
	founders := newFounders(t)
	var first []byte
	for i, b := range founders {
		state, err := b.Settle(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if i == 1 { // The first two hear of no cluster, and the last adopts theirs.
			b.Settled(state.Identity)
		}
		got := bytes.NewBufferString(state.Identity.Cluster.String())
		for _, r := range state.Ranges {
			if _, err := r.Table.Image().WriteTo(got); err != nil {
				t.Fatal(err)
			}
		}
		if first == nil {
			first = got.Bytes()
		}
		if !bytes.Equal(got.Bytes(), first) || len(state.Ranges) != 2 || !isFounder(state.Identity) {
			t.Errorf("founder %d has %+v", i, state.Identity)
		}
	}
}

func TestAJoinerDoesNotPassForAFounder(t *testing.T) {
	id := genesis(1, []registry.Member{{ID: 1, Name: "a"}}, 1).Identity
	id.Node, id.Seeds = 2, append(id.Seeds, registry.Member{ID: 2, Name: "b"})
	if isFounder(id) {
		t.Error("it does")
	}
}
