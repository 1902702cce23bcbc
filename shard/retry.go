package shard

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tenure-lease/tenure"
)

const defaultMaxPause = time.Minute

// Backoff says how long to pause before work that has failed is called again.
// The pause starts at Min and doubles with each failure in a row, up to Max.
// Each is shortened at random by up to a quarter, so that shards which failed
// together drift apart. A call that lasted Max or longer starts again from Min.
type Backoff struct {
	Min time.Duration
	// Max is a minute unless set, or Min if that is longer.
	Max time.Duration
}

func (b Backoff) check() error {
	switch {
	case b == Backoff{}:
	case b.Min <= 0:
		return fmt.Errorf("%w: Retry.Min is %v: give the first pause, such as 1s", tenure.ErrInvalid, b.Min)
	case b.Max != 0 && b.Max < b.Min:
		return fmt.Errorf("%w: Retry.Max is %v: give at least Retry.Min, which is %v", tenure.ErrInvalid, b.Max, b.Min)
	}
	return nil
}

// next returns the pause after a call that failed once it had lasted so long.
// last is the pause before that call, or 0 if there was none.
func (b Backoff) next(last, lasted time.Duration) time.Duration {
	limit := b.Max
	if limit == 0 {
		limit = max(b.Min, defaultMaxPause)
	}
	if last == 0 || lasted >= limit {
		return b.Min
	}
	return last + min(last, limit-last)
}

func jitter(d time.Duration) time.Duration { return d - rand.N(d/4+1) }
