package backup

import (
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/server/store"
)

func TestTokensJumpOnlyWhereTheClockCannotVouchForThem(t *testing.T) {
	t.Parallel()
	now := clock.WallOf(time.Now())
	at := func(d time.Duration) clock.Wall { return now.Add(d) }
	for name, c := range map[string]struct {
		stamp lease.Stamp
		plan  Plan
		jumps bool
	}{
		"sound clocks":                {lease.Stamp{HLC: at(-time.Hour), Wall: at(-time.Hour)}, Plan{}, false},
		"a little skew":               {lease.Stamp{HLC: at(time.Second), Wall: at(time.Second)}, Plan{}, false},
		"a small --min-token":         {lease.Stamp{HLC: at(-time.Hour), Wall: at(-time.Hour)}, Plan{MinToken: 1}, false},
		"a large --min-token":         {lease.Stamp{HLC: at(-time.Hour), Wall: at(-time.Hour)}, Plan{MinToken: 1 << 52}, true},
		"this clock is behind":        {lease.Stamp{HLC: at(time.Hour), Wall: at(time.Hour)}, Plan{MinToken: 1}, true},
		"the old clock had run ahead": {lease.Stamp{HLC: at(time.Hour), Wall: at(-time.Hour)}, Plan{}, true},
		"time has caught up since":    {lease.Stamp{HLC: at(-time.Hour), Wall: at(-2 * time.Hour)}, Plan{}, true},
		"true time":                   {lease.Stamp{HLC: at(time.Hour), Wall: at(time.Hour)}, Plan{TrueTime: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			old := newCluster(t, 1, store.Options{})
			old.stamp = c.stamp
			old.apply("before", &lease.Claim{Name: "before", TTL: time.Second})
			file := old.backup()
			later := max(c.plan.MinToken, old.apply("after", &lease.Claim{Name: "after", TTL: time.Second}).Token)

			c.plan.Ranges, c.plan.Now = 1, now
			first := restored(t, file, c.plan).tables[0].LastToken()
			c.plan.Now = now.Add(time.Second)
			second := restored(t, file, c.plan).tables[0].LastToken()
			if c.jumps && (first < later+1e9 || second < first+1e6) || !c.jumps && first > later {
				t.Errorf("token %d was granted after the backup; restores a second apart begin at %d and %d", later, first, second)
			}
		})
	}
}
