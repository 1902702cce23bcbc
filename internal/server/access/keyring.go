package access

import (
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Keyring looks callers up in a registry. It is safe for concurrent use.
type Keyring struct {
	required bool
	first    *registry.Key
	index    atomic.Pointer[index]
}

// index is the callers of one registry, by hash.
type index struct {
	of      *registry.Registry
	callers map[string]*Caller
}

// NewKeyring returns a keyring that asks for keys if required is set, if there
// is a first secret, or if the registry has any.
func NewKeyring(firstSecret string, required bool) *Keyring {
	k := &Keyring{required: required || firstSecret != ""}
	if firstSecret != "" {
		k.first = &registry.Key{Name: firstKeyName, Hash: Hash(firstSecret), Role: registry.Admin, CreatedAt: clock.WallOf(time.Now())}
	}
	return k
}

// First returns the server's first key while that has yet to be recorded, or nil.
// It counts only while the registry has no keys. The last admin key cannot be
// deleted, so that is never so again, and a deleted first key stays deleted.
func (k *Keyring) First(r *registry.Registry) *registry.Key {
	if len(r.Keys) > 0 {
		return nil
	}
	return k.first
}

// InUse reports whether callers need a key.
func (k *Keyring) InUse(r *registry.Registry) bool { return k.required || len(r.Keys) > 0 }

// Identify returns the caller whose secret has this hash.
func (k *Keyring) Identify(r *registry.Registry, hash string) (*Caller, error) {
	switch {
	case len(r.Members) == 0:
		return nil, refusal.Newf(refusal.Unavailable, "this node is still joining its cluster, and does not know who may call")
	case !k.InUse(r):
		return anyone, nil
	case hash == "":
		return nil, refusal.Newf(refusal.Unauthenticated, "this server needs an access key: give --key-file, or the header Authorization: Bearer KEY")
	}
	switch caller := k.callers(r)[hash]; {
	case caller == nil:
		return nil, refusal.Newf(refusal.Unauthenticated, "the access key is not known: it may have been deleted or rotated, or be for another cluster")
	case caller.Until != 0 && clock.WallOf(time.Now()) >= caller.Until:
		return nil, refusal.Newf(refusal.Unauthenticated, "the key %q was rotated, and this secret ended at %s: use the new one",
			caller.Name, caller.Until.Time().UTC().Format(time.RFC3339))
	default:
		return caller, nil
	}
}

// NextEnd returns the first time after now at which an old secret ends, if any does.
func NextEnd(r *registry.Registry, now clock.Wall) (next clock.Wall, ok bool) {
	for _, key := range r.Keys {
		for _, old := range key.OldSecrets {
			if old.Until > now && (!ok || old.Until < next) {
				next, ok = old.Until, true
			}
		}
	}
	return next, ok
}

func (k *Keyring) callers(r *registry.Registry) map[string]*Caller {
	if known := k.index.Load(); known != nil && known.of == r {
		return known.callers
	}
	callers := make(map[string]*Caller, len(r.Keys))
	for _, key := range r.Keys {
		callers[key.Hash] = &Caller{Key: key}
		for _, old := range key.OldSecrets {
			key.Hash = old.Hash
			callers[old.Hash] = &Caller{Key: key, Until: old.Until}
		}
	}
	if first := k.First(r); first != nil {
		callers[first.Hash] = &Caller{Key: *first}
	}
	k.index.Store(&index{of: r, callers: callers})
	return callers
}
