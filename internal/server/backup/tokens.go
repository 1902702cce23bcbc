package backup

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/server/tokenfloor"
)

// Floor says where the tokens of a restored cluster begin.
type Floor struct {
	// Token is exceeded by every token that will be granted.
	Token lease.Token
	// Lead is how far the tokens on record are ahead of the plan's clock. It is
	// negative if they are behind.
	Lead time.Duration
	// Jumped says that Token is well above them, and so is far ahead of the clock.
	Jumped bool
}

// Floor works out the floor of a restore by plan.
func (b *Backup) Floor(plan Plan) Floor {
	// The hybrid clock is where the old cluster's next token would have been.
	known := max(b.LastToken, lease.Token(b.hlc), plan.MinToken)
	f := Floor{Token: known, Lead: tokenfloor.Lead(known, plan.Now)}
	// If the clock has caught up since the backup, an earlier restore of it may
	// have jumped, and this one must come out above that.
	ahead := f.Lead > tokenfloor.ShortLead || b.wasAhead
	// With true time no token is shown before its time, so the clock is enough.
	if ahead && !plan.TrueTime {
		f.Token, f.Jumped = tokenfloor.Jump(known, plan.Now), true
	}
	return f
}

// noteClocks records what a range's last entry says of the old cluster's clocks.
func (b *Backup) noteClocks(t *lease.Table) {
	stamp := t.Stamp()
	b.hlc = max(b.hlc, stamp.HLC)
	b.TrueTime = b.TrueTime || stamp.Latest != 0
	if wall := max(stamp.Wall, stamp.Latest); wall != 0 {
		newest := max(clock.Wall(t.LastToken()), stamp.HLC)
		b.wasAhead = b.wasAhead || newest.Sub(wall) > tokenfloor.ShortLead
	}
}
