package registry

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// Every node reads the whole registry, so it stays small.
const (
	maxMembers    = 15
	maxKeys       = 1000
	maxOldSecrets = 4
)

// Change is one edit of the registry. Exactly one field is set. Repeating a
// change is harmless, because its caller may not learn the outcome.
type Change struct {
	// Join adds a member. One that has the same name starts to leave.
	Join *Member `json:"join,omitempty"`
	// Update gives a member a new name or address.
	Update *Member `json:"update,omitempty"`
	// Leave starts a member's removal, and Forget completes it.
	Leave     NodeID     `json:"leave,omitempty"`
	Forget    NodeID     `json:"forget,omitempty"`
	AddKey    *Key       `json:"addKey,omitempty"`
	DeleteKey string     `json:"deleteKey,omitempty"`
	Favour    *Favourite `json:"favour,omitempty"`
	// RotateKey came with cluster version 2.
	RotateKey *Rotation `json:"rotateKey,omitempty"`
}

// Rotation gives a key a new secret.
type Rotation struct {
	Name string `json:"name"`
	// From is the hash that To replaces. Without it, a late copy of one rotation could undo the next.
	From string `json:"from"`
	To   string `json:"to"`
	// No earlier secret is good after Until. If that is At, they end at once.
	At    clock.Wall `json:"at"`
	Until clock.Wall `json:"until"`
}

// With returns the registry after c, or says why c is refused.
func (r *Registry) With(c Change) (*Registry, error) {
	next := *r
	next.Revision++
	next.Members, next.Keys = slices.Clone(r.Members), slices.Clone(r.Keys)
	var err error
	switch {
	case c.Join != nil:
		err = next.join(*c.Join)
	case c.Update != nil:
		err = next.update(*c.Update)
	case c.Leave != 0:
		err = next.leave(c.Leave)
	case c.Forget != 0:
		next.forget(c.Forget)
	case c.AddKey != nil:
		err = next.addKey(*c.AddKey)
	case c.DeleteKey != "":
		err = next.deleteKey(c.DeleteKey)
	case c.RotateKey != nil:
		err = next.rotateKey(*c.RotateKey)
	case c.Favour != nil:
		next.Favourite = *c.Favour
	default:
		err = errors.New("the change is empty")
	}
	if err != nil {
		return nil, err
	}
	return &next, nil
}

func (r *Registry) index(id NodeID) int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id })
}

func (r *Registry) join(m Member) error {
	known, isMember := r.Member(m.ID)
	switch {
	case m.ID == 0:
		return errors.New("a joining node needs an id")
	case known.Leaving() || r.WasRemoved(m.ID):
		return fmt.Errorf("node %q was removed from this cluster: empty its data directory to join as a new member", m.Name)
	case isMember:
		return nil
	case len(r.Members) >= maxMembers:
		return fmt.Errorf("the cluster has %d members, which is the limit: remove one first", maxMembers)
	}
	if old, ok := r.Named(m.Name); ok {
		if err := r.leave(old.ID); err != nil {
			return err
		}
	}
	r.Members = append(r.Members, Member{ID: m.ID, Name: m.Name, PeerAddr: m.PeerAddr})
	return nil
}

func (r *Registry) update(m Member) error {
	i := r.index(m.ID)
	if i < 0 {
		return fmt.Errorf("node %s is not a member", m.ID)
	}
	if other, ok := r.Named(m.Name); ok && other.ID != m.ID {
		return fmt.Errorf("another member is named %q", m.Name)
	}
	r.Members[i].Name, r.Members[i].PeerAddr = m.Name, m.PeerAddr
	return nil
}

func (r *Registry) leave(id NodeID) error {
	i := r.index(id)
	if i < 0 || r.Members[i].Leaving() {
		return nil
	}
	if !slices.ContainsFunc(r.Members, func(m Member) bool { return m.ID != id && !m.Leaving() }) {
		return fmt.Errorf("%q is the last member", r.Members[i].Name)
	}
	r.Members[i].LeftAt = r.Revision
	return nil
}

func (r *Registry) forget(id NodeID) {
	if i := r.index(id); i >= 0 && r.Members[i].Leaving() {
		r.Members = slices.Delete(r.Members, i, i+1)
		r.Removed = append(slices.Clip(r.Removed), id)
	}
}

func (r *Registry) addKey(k Key) error {
	if old, ok := r.Key(k.Name); ok {
		if old.Hash == k.Hash {
			return nil
		}
		return fmt.Errorf("a key named %q exists: choose another name, or delete that one first", k.Name)
	}
	if len(r.Keys) >= maxKeys {
		return fmt.Errorf("the cluster has %d keys, which is the limit: delete one first", maxKeys)
	}
	r.Keys = append(r.Keys, k)
	return nil
}

func (r *Registry) rotateKey(c Rotation) error {
	i := slices.IndexFunc(r.Keys, func(k Key) bool { return k.Name == c.Name })
	switch {
	case i >= 0 && r.Keys[i].Hash == c.To:
		return nil
	case i < 0 || r.Keys[i].Hash != c.From:
		return fmt.Errorf("the key %q has just been rotated or deleted by another call: list the keys, and try again", c.Name)
	case slices.ContainsFunc(r.Keys, func(k Key) bool { return k.hasSecret(c.To) }):
		return errors.New("that secret has been used before: give a new, random one")
	}
	// Every earlier secret stays. If the reply to one rotation was lost, the
	// holders still have the secret from before it when the next is made.
	key := &r.Keys[i]
	key.OldSecrets = append(slices.Clone(key.OldSecrets), OldSecret{key.Hash, c.Until})
	for i := range key.OldSecrets {
		key.OldSecrets[i].Until = min(key.OldSecrets[i].Until, c.Until)
	}
	key.Hash, key.RotatedAt, key.OldSecrets = c.To, c.At, key.OldSecretsAt(c.At)
	if len(key.OldSecrets) > maxOldSecrets {
		return fmt.Errorf("the key %q has %d earlier secrets that are still good, which is the limit: wait for one to end, or give an overlap of 0", c.Name, maxOldSecrets)
	}
	return nil
}

func (r *Registry) deleteKey(name string) error {
	key, ok := r.Key(name)
	if !ok {
		return nil
	}
	r.Keys = slices.DeleteFunc(r.Keys, func(k Key) bool { return k.Name == name })
	if key.administers() && !slices.ContainsFunc(r.Keys, Key.administers) {
		return fmt.Errorf("%q is the last admin key with no prefixes: create another first", name)
	}
	return nil
}
