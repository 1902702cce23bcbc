package lease

// Only listings and snapshots need the leases in order, and many a lease ends before
// either comes. So the newest stay out of the tree until it is wanted, or they are many.

// maxUnsorted is about a millisecond's work to put in a large tree.
const maxUnsorted = 1024

// unsorted is the leases that the tree lacks: all those whose tokens are above a mark.
type unsorted struct {
	above   Token
	byToken map[Token]*Lease
}

func (t *Table) putInOrder(l *Lease) {
	if l.Token <= t.unsorted.above {
		t.leases.ReplaceOrInsert(l)
	} else if t.unsorted.byToken[l.Token] = l; len(t.unsorted.byToken) >= maxUnsorted {
		t.sort()
	}
}

func (t *Table) removeFromOrder(l *Lease) {
	if l.Token <= t.unsorted.above {
		t.leases.Delete(l)
	} else {
		delete(t.unsorted.byToken, l.Token)
	}
}

// sort makes the tree whole.
func (t *Table) sort() {
	for token, l := range t.unsorted.byToken {
		t.leases.ReplaceOrInsert(l)
		t.unsorted.above = max(t.unsorted.above, token)
	}
	clear(t.unsorted.byToken)
}

// Len returns the number of held leases.
func (t *Table) Len() int { return t.leases.Len() + len(t.unsorted.byToken) }

// Ascend is as Image.Ascend.
func (t *Table) Ascend(prefix, after string, visit func(*Lease) bool) {
	t.sort()
	t.ascend(prefix, after, visit)
}
