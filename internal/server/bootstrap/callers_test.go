package bootstrap

import (
	"testing"

	"github.com/tenure-lease/tenure/internal/core/registry"
)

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
