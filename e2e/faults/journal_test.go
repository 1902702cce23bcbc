//go:build linux

package faults

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/check"
)

// entry is one line of a client's journal. It replaces any earlier one with its
// ID, so a client notes a call as unanswered before it makes it, and can then be
// killed at any moment.
type entry struct {
	ID     int64
	Call   *check.Call   `json:",omitempty"`
	Belief *check.Belief `json:",omitempty"`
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
)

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
		if e.Kind != "" {
			counts[e.Kind]++
		}
	}
}
