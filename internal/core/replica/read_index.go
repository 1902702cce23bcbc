package replica

import (
	"bytes"
	"encoding/binary"
)

// readIndex holds answers until a round of heartbeats has shown, with no clock,
// that no other leader had been elected when their calls arrived.
type readIndex struct {
	// asked waits for the round that is out, and waiting for the next.
	asked, waiting []*Call
	round          []byte
	rounds         uint64
}

func (x *readIndex) add(c *Call) { x.waiting = append(x.waiting, c) }

// begin returns the id of a round to start for all the calls that are waiting,
// or nil. They cannot join the one that is out, whose acknowledgements may be
// older than they are.
func (x *readIndex) begin(term uint64) (round []byte) {
	if x.round != nil || len(x.waiting) == 0 {
		return nil
	}
	x.rounds++
	x.round = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, term), x.rounds)
	x.asked, x.waiting = x.waiting, x.asked[:0]
	return x.round
}

// finish takes the end of a round, and answers the calls that waited for it.
func (x *readIndex) finish(round []byte, answer func(*Call)) {
	if !bytes.Equal(round, x.round) {
		return
	}
	for _, c := range x.asked {
		answer(c)
	}
	clear(x.asked)
	x.asked, x.round = x.asked[:0], nil
}

// restart gives up on the round that is out. Its calls wait for the next.
func (x *readIndex) restart() { x.asked, x.waiting, x.round = nil, x.calls(), nil }

func (x *readIndex) calls() []*Call { return append(x.asked, x.waiting...) }
