package registry

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/clock"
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

func TestRotationsKeepEarlierSecretsNoLongerThanAnyOverlap(t *testing.T) {
	rotate := func(from, to string, at, until clock.Wall) Change {
		return Change{RotateKey: &Rotation{Name: "k", From: from, To: to, At: at, Until: until}}
	}
	wantOld := func(r *Registry, want ...OldSecret) {
		t.Helper()
		if key, _ := r.Key("k"); !slices.Equal(key.OldSecrets, want) {
			t.Errorf("got %v, want %v", key.OldSecrets, want)
		}
	}
	first := rotate("a", "b", 10, 100)
	once := with(t, &Registry{Keys: []Key{{Name: "k", Hash: "a"}, {Name: "other", Hash: "o"}}}, first, first)
	wantOld(with(t, once, rotate("b", "c", 20, 500)), OldSecret{"a", 100}, OldSecret{"b", 500})
	wantOld(with(t, once, rotate("b", "c", 20, 50)), OldSecret{"a", 50}, OldSecret{"b", 50})
	wantOld(with(t, once, rotate("b", "c", 200, 500)), OldSecret{"b", 500})
	wantOld(with(t, once, rotate("b", "c", 20, 20)))
	wantOld(once, OldSecret{"a", 100})

	full := with(t, once, rotate("b", "c", 20, 99), rotate("c", "d", 20, 99), rotate("d", "e", 20, 99))
	for _, c := range []struct {
		change Change
		want   string
	}{
		{first, "another call"}, // A late copy.
		{rotate("e", "o", 20, 20), "used before"},
		{rotate("e", "a", 20, 20), "used before"},
		{rotate("e", "f", 20, 99), "the limit"},
	} {
		if _, err := full.With(c.change); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// Code of the first version refuses a field that it does not know.
func TestAKeyThatWasNeverRotatedIsStoredAsInTheFirstVersion(t *testing.T) {
	got, err := json.Marshal(Change{AddKey: &Key{Name: "k", Hash: "h", Role: Read, CreatedAt: 1}})
	if want := `{"addKey":{"name":"k","hash":"h","role":"read","createdAt":1}}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
