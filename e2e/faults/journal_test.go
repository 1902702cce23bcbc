//go:build linux

package faults

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// entry is one line of a client's journal. It replaces any earlier one with its
// ID, so a client notes a call as unanswered before it makes it, and can then be
// killed at any moment.
type entry struct {
	ID     int64
	Call   *check.Call   `json:",omitempty"`
	Belief *check.Belief `json:",omitempty"`
	Wait   *check.Wait   `json:",omitempty"`
	// Kind is what the entry counts as in the report, if anything.
	Kind string `json:",omitempty"`
}

// The kinds of entry.
const (
	grant       = "grants"
	waitedGrant = "grants after waiting in line"
	refusal     = "claims refused as held"
	renewal     = "renewals"
	release     = "releases"
	loss        = "leases lost"
	leaseRead   = "lease reads"
	indexRead   = "index reads"

	abandonment     = "leases abandoned"
	cooldown        = "cooldowns started"
	lateCooldown    = "cooldowns started after expiry"
	cooldownRefusal = "claims refused in cooldown"
	lateCopy        = "late copies of claims refused"
	shardTenure     = "tenures of shards"
)

// journal is a file of entries, and the clock by which they are dated.
type journal struct {
	file   *os.File
	origin clock.Instant
	ids    atomic.Int64
}

func openJournal(path string, origin clock.Instant) *journal {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	return &journal{file: file, origin: origin}
}

func (j *journal) now() time.Duration { return clock.Now().Sub(j.origin) }

func (j *journal) newID() int64 { return j.ids.Add(1) }

// note writes at once, so that a kill loses nothing that has been acted on.
func (j *journal) note(e entry) { must(json.NewEncoder(j.file).Encode(e)) }

// readJournal adds one process's entries to h and to counts.
func readJournal(t *testing.T, path string, h *check.History, counts map[string]int) {
	t.Helper()
	file, err := os.Open(path)
	mustPass(t, err)
	defer file.Close()
	latest := map[int64]entry{}
	for lines := json.NewDecoder(bufio.NewReader(file)); ; {
		var e entry
		err := lines.Decode(&e)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // SIGKILL can cut the last line short.
			break
		}
		mustPass(t, err)
		latest[e.ID] = e
	}
	for _, e := range latest {
		if e.Call != nil {
			h.Calls = append(h.Calls, *e.Call)
		}
		if e.Belief != nil {
			h.Beliefs = append(h.Beliefs, *e.Belief)
		}
		if e.Wait != nil {
			h.Waits = append(h.Waits, *e.Wait)
		}
		if e.Kind != "" {
			counts[e.Kind]++
		}
	}
}
