package daemon

import (
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/server/hostclock"
)

// chooseClock chooses the node's clock. With --true-time it refuses one that
// would only fail closed at once.
func (c *Config) chooseClock() error {
	if c.Clock == nil && c.TrueTime {
		if _, err := hostclock.ErrorBound(); err != nil {
			return fmt.Errorf("--true-time: %w", err)
		}
		c.Clock = readWithBound
	}
	if c.Clock == nil {
		c.Clock = clock.Read
	}
	if bound := c.Clock().Error; c.TrueTime && bound > c.MaxOffset {
		return fmt.Errorf("--true-time: the clock may be off by %v, which is more than --max-offset (%v): use a nearer time source, or poll it more often", bound, c.MaxOffset)
	}
	return nil
}

func readWithBound() clock.Reading {
	reading := clock.Read()
	// With no bound the reading has none either, and the node fails closed.
	reading.Error, _ = hostclock.ErrorBound()
	return reading
}
