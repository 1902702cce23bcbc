package lease

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Leases are listed in order of name, and a name's readers in order of token. A
// position is text that sorts in the same way, so that a listing can go on from it.

// readerMark sorts before all that a name can hold.
const readerMark = "\x00"

// Position is the lease's name, followed by its token if it is a reader.
func (l *Lease) Position() string {
	if l.Shared() {
		return fmt.Sprintf("%s%s%016d", l.Name(), readerMark, l.Token)
	}
	return l.Name()
}

// PositionPast returns one that comes after all the leases on name, and before any later name.
func PositionPast(name string) string {
	if name == "" {
		return ""
	}
	return name + readerMark + strconv.FormatInt(valid.MaxToken+1, 10)
}

// IsPosition reports whether some lease could have this position.
func IsPosition(position string) bool {
	l := leaseAt(position)
	return valid.Name(l.Name()) == nil && l.Position() == position
}

// leaseAt returns a stand-in that sorts where a position does.
func leaseAt(position string) *Lease {
	name, digits, _ := strings.Cut(position, readerMark)
	l := &Lease{text: name, ends: [4]uint16{uint16(len(name))}}
	if token, err := strconv.ParseInt(digits, 10, 64); err == nil {
		l.Token = Token(token)
		l.SetExtras(Extras{Fence: l.Token})
	}
	return l
}

// Compare orders two leases as their positions are ordered.
func Compare(a, b *Lease) int {
	if order := strings.Compare(a.Name(), b.Name()); order != 0 {
		return order
	}
	return cmp.Compare(a.readerToken(), b.readerToken())
}

func (l *Lease) readerToken() Token {
	if l.Shared() {
		return l.Token
	}
	return 0
}

func listedBefore(a, b *Lease) bool { return Compare(a, b) < 0 }

// Ascend visits, in order, the leases whose names have prefix and whose positions come after after.
func (im *Image) Ascend(prefix, after string, visit func(*Lease) bool) {
	im.ascend(prefix, after, visit)
}

func (s *state) ascend(prefix, after string, visit func(*Lease) bool) {
	from := leaseAt(max(prefix, after))
	mayRepeat := after >= prefix
	s.leases.AscendGreaterOrEqual(from, func(l *Lease) bool {
		repeats := mayRepeat && !listedBefore(from, l)
		mayRepeat = false
		return repeats || strings.HasPrefix(l.Name(), prefix) && visit(l)
	})
}

// Readers visits the shared leases on name, oldest first.
func (im *Image) Readers(name string, visit func(*Lease)) {
	im.Ascend(name, name, func(l *Lease) bool {
		isReader := l.Name() == name
		if isReader {
			visit(l)
		}
		return isReader
	})
}
