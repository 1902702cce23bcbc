package replica

import (
	"slices"

	"github.com/tenure-lease/tenure/internal/core/registry"
)

// voters are the members of a range that vote, by their Raft ids.
type voters []uint64

func (v voters) has(id registry.NodeID) bool  { return slices.Contains(v, uint64(id)) }
func (v voters) only(id registry.NodeID) bool { return len(v) == 1 && v.has(id) }

// majority reports whether most voters count.
func (v voters) majority(counts func(registry.NodeID) bool) bool { return v.majorityWithout(0, counts) }

func (v voters) majorityWithout(removed registry.NodeID, counts func(registry.NodeID) bool) bool {
	all, counted := 0, 0
	for _, id := range v {
		if id := registry.NodeID(id); id != removed {
			all++
			if counts(id) {
				counted++
			}
		}
	}
	return 2*counted > all
}

func (r *Replica) voters() voters { return r.applied.Voters }

// IsVoter reports whether id votes in this range.
func (r *Replica) IsVoter(id registry.NodeID) bool { return r.voters().has(id) }

// Has reports whether id is a voter or a learner in this range.
func (r *Replica) Has(id registry.NodeID) bool {
	return r.IsVoter(id) || slices.Contains(r.applied.Learners, uint64(id))
}

// MajorityWithout reports whether most voters would count if one were removed.
func (r *Replica) MajorityWithout(removed registry.NodeID, counts func(registry.NodeID) bool) bool {
	return r.voters().majorityWithout(removed, counts)
}
