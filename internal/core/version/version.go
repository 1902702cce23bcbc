// Package version numbers what nodes must agree on: the peer protocol, and what
// may be in the log and in snapshots.
//
// A cluster has a version of its own, kept in its log. It rises when every
// member runs code that knows a newer one, and never falls. Nothing is logged,
// and no rule of the table changes, before the cluster has the version for it.
package version

// Number is a version. Zero means that none is known.
type Number uint32

const (
	// First is where every cluster starts, since its founders may differ.
	First Number = 1
	// Second adds commands and records that can take new fields. Tables
	// remember spent request ids and expired leases, a restore's hold-off can be
	// shortened, and keys can be rotated. Leases can be updated, shared and
	// given priorities, and tables remember jobs.
	Second Number = 2
	// Third adds Redis locks.
	Third Number = 3

	// Latest is the newest that this code knows. It knows all the older ones too.
	Latest = Third
)
