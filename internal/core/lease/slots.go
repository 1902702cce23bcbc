package lease

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// slotIndex answers questions about a name's slots without a visit to each.
type slotIndex struct {
	held map[string]*slotSet // by base name
	// byRequest has the names of the slots that were granted to a request id.
	// There are several only if different keys have used the same id.
	byRequest map[requestHash][]string
}

// slotSet has a bit for each slot of one name that is held.
type slotSet [valid.MaxSlots / 64]uint64

// free returns how many of the first so many slots are free.
func (s *slotSet) free(slots int) int {
	free := slots
	for word := 0; s != nil && 64*word < slots; word++ {
		free -= bits.OnesCount64(s[word] << max(64*(word+1)-slots, 0))
	}
	return free
}

// firstFree returns the lowest slot that is free, which is MaxSlots if none is.
func (s *slotSet) firstFree() (slot int) {
	for word := 0; s != nil && word < len(s) && slot == 64*word; word++ {
		slot += bits.TrailingZeros64(^s[word])
	}
	return slot
}

// Slot returns the base of the lease's name and its number, if it is a slot.
func (l *Lease) Slot() (base string, number int, ok bool) {
	base, digits, isSlot := strings.Cut(l.Name(), names.SlotMark)
	if !isSlot {
		return "", 0, false
	}
	number, err := strconv.Atoi(digits)
	return base, number, err == nil && number >= 0 && number < valid.MaxSlots
}

func (x *slotIndex) add(l *Lease) {
	base, n, ok := l.Slot()
	if !ok {
		return
	}
	set := x.held[base]
	if set == nil {
		set = new(slotSet)
		x.held[strings.Clone(base)] = set
	}
	set[n/64] |= 1 << (n % 64)
	if l.requestID() != "" {
		hash := hashRequest(base, l.requestID())
		x.byRequest[hash] = append(x.byRequest[hash], l.Name())
		slices.Sort(x.byRequest[hash])
	}
}

func (x *slotIndex) remove(l *Lease) {
	base, n, ok := l.Slot()
	set := x.held[base]
	if !ok || set == nil {
		return
	}
	if set[n/64] &^= 1 << (n % 64); *set == (slotSet{}) {
		delete(x.held, base)
	}
	hash := hashRequest(base, l.requestID())
	if rest := slices.DeleteFunc(x.byRequest[hash], func(name string) bool { return name == l.Name() }); len(rest) > 0 {
		x.byRequest[hash] = rest
	} else {
		delete(x.byRequest, hash)
	}
}

// HasSlots reports whether any slot of base is held.
func (t *Table) HasSlots(base string) bool { return t.slots.held[base] != nil }

// slotOf returns the slot of base that was granted to requestID, or nil.
func (t *Table) slotOf(base, requestID string, a Actor) *Lease {
	if !t.HasSlots(base) {
		return nil
	}
	for _, name := range t.slots.byRequest[hashRequest(base, requestID)] {
		if l := t.byName[name]; l != nil && names.Base(name) == base && l.grantedTo(requestID, a) {
			return l
		}
	}
	return nil
}
