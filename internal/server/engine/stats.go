package engine

import (
	"sync"
	"time"
)

// slowestWindow is how long a slow write is remembered, at the least.
const slowestWindow = 5 * time.Minute

// DiskStats describes a node's synced writes.
type DiskStats struct {
	Writes uint64
	Total  time.Duration
	// Slowest is of the recent ones.
	Slowest time.Duration
}

type diskStats struct {
	mu sync.Mutex
	DiskStats
	windowBegan     time.Time
	slowestInWindow time.Duration
}

func (s *diskStats) wrote(at time.Time, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at.Sub(s.windowBegan) > slowestWindow {
		s.Slowest, s.slowestInWindow, s.windowBegan = s.slowestInWindow, 0, at
	}
	s.Writes++
	s.Total += took
	s.Slowest, s.slowestInWindow = max(s.Slowest, took), max(s.slowestInWindow, took)
}

// DiskStats returns the figures so far.
func (e *Engine) DiskStats() DiskStats {
	e.disk.mu.Lock()
	defer e.disk.mu.Unlock()
	return e.disk.DiskStats
}
