// Package registry is the replicated list of a cluster's members and access
// keys. Range 0 owns it; every node has a copy.
package registry

import (
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// NodeID is the random identity of a data directory, and its Raft id. A wiped
// disk thus cannot vote as the member that it used to be. Zero means no node.
type NodeID uint64

func (id NodeID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Member is a node that belongs to the cluster.
type Member struct {
	ID       NodeID `json:"id"`
	Name     string `json:"name"`
	PeerAddr string `json:"peerAddr,omitempty"`
	// LeftAt is the revision at which its removal began. It stays listed until
	// every range has removed it.
	LeftAt uint64 `json:"leftAt,omitempty"`
}

// Leaving reports whether the member's removal has begun.
func (m Member) Leaving() bool { return m.LeftAt != 0 }

// Role is what a key may do.
type Role string

// Each role includes the one before it.
const (
	Read  Role = "read"
	Hold  Role = "hold"
	Admin Role = "admin"
)

// Key is an access key. Its secret is kept only as a hash.
type Key struct {
	Name      string     `json:"name"`
	Hash      string     `json:"hash"`
	Role      Role       `json:"role"`
	Prefixes  []string   `json:"prefixes,omitempty"`
	CreatedAt clock.Wall `json:"createdAt"`
	// These came with cluster version 2, and are empty until the key is rotated.
	RotatedAt  clock.Wall  `json:"rotatedAt,omitempty"`
	OldSecrets []OldSecret `json:"oldSecrets,omitempty"`
}

// OldSecret is a secret that a key had before, which is good until a time.
type OldSecret struct {
	Hash  string     `json:"hash"`
	Until clock.Wall `json:"until"`
}

// OldSecretsAt returns those that are still good at a time.
func (k Key) OldSecretsAt(now clock.Wall) []OldSecret {
	return slices.DeleteFunc(slices.Clone(k.OldSecrets), func(old OldSecret) bool { return old.Until <= now })
}

func (k Key) hasSecret(hash string) bool {
	return k.Hash == hash || slices.ContainsFunc(k.OldSecrets, func(old OldSecret) bool { return old.Hash == hash })
}

// administers reports whether the key can make others.
func (k Key) administers() bool { return k.Role == Admin && len(k.Prefixes) == 0 }

// Favourite is a node that should lead every range for a while.
type Favourite struct {
	ID    NodeID     `json:"id"`
	Until clock.Wall `json:"until"`
}

// Registry is never modified once made, so any goroutine may read it.
type Registry struct {
	// Revision rises with each change.
	Revision uint64   `json:"version"`
	Members  []Member `json:"members,omitempty"`
	// Removed lists former members, so that one that missed its own removal can be told.
	Removed   []NodeID  `json:"removed,omitempty"`
	Keys      []Key     `json:"keys,omitempty"`
	Favourite Favourite `json:"favourite,omitzero"`
}

// Member finds a member by id.
func (r *Registry) Member(id NodeID) (Member, bool) {
	return find(r.Members, func(m Member) bool { return m.ID == id })
}

// Named finds the member with this name that is not leaving.
func (r *Registry) Named(name string) (Member, bool) {
	return find(r.Members, func(m Member) bool { return m.Name == name && !m.Leaving() })
}

// Key finds a key by name.
func (r *Registry) Key(name string) (Key, bool) {
	return find(r.Keys, func(k Key) bool { return k.Name == name })
}

// WasRemoved reports whether id is a former member.
func (r *Registry) WasRemoved(id NodeID) bool { return slices.Contains(r.Removed, id) }

func find[T any](list []T, match func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return found, false
}
