package daemon

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/server/tokenfloor"
)

// clearMinToken sees to it that tokens do not count on by one from a
// --min-token that is ahead of the clock: every cluster that was given the same
// one would grant the same tokens.
func (c *Config) clearMinToken() {
	given, now := lease.Token(c.MinToken), c.Clock().Wall
	switch lead := tokenfloor.Lead(given, now); {
	case lead <= tokenfloor.ShortLead:
		time.Sleep(lead)
	case c.TrueTime:
		// No token is shown before its time, so a jump would only lengthen the wait.
		c.Log.Warn("--min-token is ahead of the clock, so with --true-time this node grants nothing until the clock has passed it",
			"until", clock.Wall(given).Time())
	default:
		c.MinToken = int64(tokenfloor.Jump(given, now))
		c.Log.Warn("--min-token is ahead of the clock, so tokens begin well above it; any cluster that replaces this one will need --min-token too",
			"floor", c.MinToken)
	}
}

// warnOfTokensAhead explains a node with --true-time that is ready and yet grants nothing.
func (c *Config) warnOfTokensAhead(stored durable.State) {
	var newest lease.Token
	for _, r := range stored.Ranges {
		if r.Table != nil {
			newest = max(newest, r.Table.LastToken())
		}
	}
	if c.TrueTime && tokenfloor.Lead(newest, c.Clock().Latest()) > max(tokenfloor.ShortLead, c.MaxOffset) {
		c.Log.Warn("the stored tokens are ahead of the clock, so with --true-time this node grants nothing until the clock has passed them",
			"until", clock.Wall(newest).Time())
	}
}
