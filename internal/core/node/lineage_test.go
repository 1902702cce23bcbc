package node

import (
	"testing"

	"github.com/tenure-lease/tenure/internal/core/durable"
)

// A copy that has run unnoticed has more writes than its peers know of.
func TestAMarkFromAnotherRunIsTakenOnlyIfItFollows(t *testing.T) {
	var l lineage
	original, later := durable.Mark{Boot: 1, Writes: 10}, durable.Mark{Boot: 2, Writes: 50}
	l.note(7, original, true)
	if l.note(7, later, false); l.of(7) != original {
		t.Errorf("the evidence %v gave way to %v", original, l.of(7))
	}
	if l.note(7, later, true); l.of(7) != later {
		t.Errorf("a restart that was checked left the mark at %v", l.of(7))
	}
}
