package registry

import (
	"strings"
	"testing"
)

func with(t *testing.T, r *Registry, changes ...Change) *Registry {
	t.Helper()
	for _, c := range changes {
		var err error
		if r, err = r.With(c); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestAWipedNodeReplacesItsOldSelf(t *testing.T) {
	before := &Registry{Members: []Member{{ID: 1, Name: "n1"}, {ID: 2, Name: "n2"}}}
	join := Change{Join: &Member{ID: 3, Name: "n2"}}
	r := with(t, before, join, join)
	if old, _ := r.Member(2); !old.Leaving() || len(r.Members) != 3 || before.Members[1].Leaving() {
		t.Fatalf("members %+v, and before %+v", r.Members, before.Members)
	}
	r = with(t, r, Change{Forget: 2}, Change{Forget: 1})
	if m, _ := r.Named("n2"); m.ID != 3 || !r.WasRemoved(2) || r.WasRemoved(1) {
		t.Fatalf("registry %+v", r)
	}
}

func TestRefusals(t *testing.T) {
	root := Change{AddKey: &Key{Name: "root", Hash: "h", Role: Admin}}
	partial := Change{AddKey: &Key{Name: "partial", Hash: "p", Role: Admin, Prefixes: []string{"a/"}}}
	r := with(t, &Registry{Members: []Member{{ID: 1, Name: "n1"}, {ID: 2, Name: "n2"}}}, Change{Leave: 2}, root, root, partial)
	for want, c := range map[string]Change{
		"last member":    {Leave: 1},
		"was removed":    {Join: &Member{ID: 2, Name: "n9"}},
		"another member": {Update: &Member{ID: 2, Name: "n1"}},
		"exists":         {AddKey: &Key{Name: "root", Hash: "other"}},
		"last admin key": {DeleteKey: "root"},
		"empty":          {},
	} {
		if _, err := r.With(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, ok := r.Key("root"); !ok {
		t.Error("a refused change took effect")
	}
}
