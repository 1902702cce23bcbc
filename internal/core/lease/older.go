package lease

import (
	"slices"

	"github.com/tenure-lease/tenure/internal/core/version"
)

// AtMost returns the image without what code that knows only v could not read.
// A restore of it still holds off for long enough.
func (im *Image) AtMost(v version.Number) *Image {
	if v < version.Third && im.version >= version.Third {
		im = im.asSecond()
	}
	if v < version.Second && im.version >= version.Second {
		im = im.asFirst()
	}
	return im
}

// asSecond makes plain leases of Redis locks.
func (im *Image) asSecond() *Image {
	older := &Image{im.state}
	older.version, older.leases = version.Second, newTable().leases
	im.leases.Ascend(func(l *Lease) bool {
		if l.Redis {
			l = new(*l)
			l.Redis = false
		}
		older.leases.ReplaceOrInsert(l)
		return true
	})
	return older
}

func (im *Image) asFirst() *Image {
	older, empty := &Image{im.state}, newTable()
	older.version, older.spent, older.expired, older.leases = version.First, empty.spent, empty.expired, empty.leases
	older.jobs = empty.jobs
	reg := *im.registry
	reg.Keys, older.registry = slices.Clone(reg.Keys), &reg
	for i := range reg.Keys {
		reg.Keys[i].RotatedAt, reg.Keys[i].OldSecrets = 0, nil
	}
	im.leases.Ascend(func(l *Lease) bool {
		if l.slots != 0 || l.extras != nil {
			plain := *l
			plain.slots, plain.TTL = 0, im.LongestLeft(l)
			plain.SetExtras(Extras{Revocation: l.Revocation()})
			l = &plain
		}
		// A name had one holder then, so the reader with the longest TTL stands for all.
		if other, replaced := older.leases.ReplaceOrInsert(l); replaced && other.TTL > l.TTL {
			older.leases.ReplaceOrInsert(other)
		}
		return true
	})
	return older
}

// AtMost returns the chunk without the fields that code which knows only v could not read.
func (c Chunk) AtMost(v version.Number) (Chunk, error) {
	if v >= version.Second {
		return c, nil
	}
	older := Chunk{First: c.First, EndedAt: c.EndedAt}
	err := c.Scan(func(_ uint64, t *Tenure) {
		t.Shared, t.Work, t.ScheduledAt = false, 0, 0
		older.Add(*t)
	})
	return older, err
}
