// Package tokenfloor chooses where the tokens of a restored or wiped cluster begin.
//
// A token is normally the time in microseconds, so the clock alone keeps a new
// cluster above an old one. Tokens that are ahead of the clock rise by one
// instead. A new cluster that went on from the last token it knew would grant
// again those that it did not know, and a fence lets an equal token in.
package tokenfloor

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Max is the greatest floor. It leaves nine years of a million grants a second.
const Max = lease.Token(valid.MaxToken - 1<<48)

// ShortLead is as far as a token may be ahead of the clock for it to be better
// to wait than to jump. Hosts differ by this much, and a jump is for good.
const ShortLead = 5 * time.Second

// minJump is twelve days of a million grants a second. It is all the jump there
// is with a clock that has been reset.
const minJump = 1 << 40

// epoch is earlier than any cluster.
var epoch = clock.WallOf(time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC))

// Lead returns how far token is ahead of a clock that reads now.
func Lead(token lease.Token, now clock.Wall) time.Duration {
	return clock.Wall(token).Sub(max(now, 0))
}

// Jump returns a floor well clear of known, the greatest token on record.
//
// It adds the microseconds since the epoch. No range grants a token each
// microsecond, so that is more than the old cluster can have granted since the
// record was made. It also grows faster than tokens do, so a second cluster made
// from the same record begins above all that the first has granted.
func Jump(known lease.Token, now clock.Wall) lease.Token {
	span := float64(minJump + clock.MaxWall - epoch)
	jump := minJump + min(max(now, epoch), clock.MaxWall) - epoch
	// Near Max the jump shrinks to fit, and still grows with time.
	share := min(1, float64(max(0, Max-known))/span)
	return max(known, min(Max, known+lease.Token(share*float64(jump))))
}
