package lease

import (
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

const (
	flagForce = 1 << iota
	flagAdmin
	allFlags = 1<<iota - 1
)

// AppendStamp begins a log entry.
func AppendStamp(data []byte, s Stamp) []byte {
	w := writer(data)
	w.stamp(s)
	return w
}

// AppendCommand adds a command to a log entry.
func AppendCommand(data []byte, c *Command) []byte {
	w := writer(data)
	flags := int64(0)
	if c.Force {
		flags |= flagForce
	}
	if c.Actor.Admin {
		flags |= flagAdmin
	}
	w.number(int64(c.Kind), flags, int64(c.Token))
	w.text(c.Name, c.Actor.Key)
	switch c.Kind {
	case Acquire:
		w.text(c.RequestID, c.Holder, c.Value)
		w.number(int64(c.TTL), int64(c.Slots), int64(c.Waited))
	case Release:
		w.text(c.RequestID, c.Note)
		w.number(int64(c.Cooldown))
	case Expire:
		w.number(int64(c.Term))
	case Revoke:
		w.text(c.Holder, c.Note)
	case Register:
		writeJSON(&w, c.Change)
	case Renew, Takeover, Reset:
	}
	return w
}

// DecodeStamp reads only the stamp of a log entry.
func DecodeStamp(data []byte) (Stamp, error) {
	const longestStamp = 40
	r := reader{rest: string(data[:min(len(data), longestStamp)])}
	s := r.stamp()
	return s, r.err
}

// Decode reads a log entry into e, reusing its memory.
func (e *Entry) Decode(data []byte) error {
	r := reader{rest: string(data)}
	e.Stamp, e.Commands = r.stamp(), e.Commands[:0]
	for r.more() {
		c := Command{Kind: Kind(r.upTo(255))}
		if r.err == nil && (c.Kind < Acquire || c.Kind > Register) {
			return unknownKind(c.Kind)
		}
		flags := r.upTo(allFlags)
		c.Force, c.Actor.Admin = flags&flagForce != 0, flags&flagAdmin != 0
		c.Token, c.Name, c.Actor.Key = r.token(), r.text(), r.text()
		switch c.Kind {
		case Acquire:
			c.RequestID, c.Holder, c.Value = r.text(), r.text(), r.text()
			c.TTL, c.Slots, c.Waited = r.duration(), int(r.upTo(valid.MaxSlots)), r.duration()
		case Release:
			c.RequestID, c.Note, c.Cooldown = r.text(), r.text(), r.duration()
		case Expire:
			c.Term = r.count()
		case Revoke:
			c.Holder, c.Note = r.text(), r.text()
		case Register:
			c.Change = readJSON[registry.Change](&r)
		case Renew, Takeover, Reset:
		}
		e.Commands = append(e.Commands, c)
	}
	return r.err
}

// Skipping an entry would let replicas differ, so the node stops instead.
func unknownKind(k Kind) error {
	return fmt.Errorf("the log holds a command of kind %d, which this version does not know: upgrade this node", k)
}
