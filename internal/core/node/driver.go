package node

import (
	"errors"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// Input is one thing that has arrived for a node: a call, or else a function
// that hands something over by Cancel, Receive, Persisted and so on.
type Input struct {
	Call *replica.Call
	Run  func(*Node)
}

// Turn hands the node its inputs, and has it do all that can be done now.
//
// The clocks are read here, and so after every input had arrived. Only in that
// order is a leader lease safe.
func (n *Node) Turn(inputs []Input, read func() clock.Reading) Effects {
	n.host.Now = read()
	n.judgeClock()
	for _, in := range inputs {
		if in.Call != nil {
			n.submit(in.Call)
		} else {
			in.Run(n)
		}
	}
	return n.flush()
}

// Driver is the world outside a node. None of its methods may block.
type Driver interface {
	// Publish says that Status is worth reading again: because a heartbeat's
	// time has passed, or because leaders, members, keys or health have changed.
	Publish(changed bool)
	// Send may lose, delay, repeat or reorder an envelope.
	Send(*Envelope)
	// Write is to be made durable and then reported with Persisted. There is
	// never more than one out. If it fails, the node must stop.
	Write(*durable.Write)
	Answer([]*replica.Call)
	// Stage is to be written beside the log, and reported with Staged.
	Stage(replica.Image)
	// Ship is to be sent, and reported with Shipped.
	Ship(Shipment)
	// Wake says when the next Turn is due, if nothing arrives before.
	Wake(now, at clock.Instant)
	// Stop says why the node must take no more turns.
	Stop(error)
}

// ErrRemoved is why a node stops when it has been removed from the cluster.
var ErrRemoved = errors.New("this node has been removed from its cluster: empty its data directory before it joins again")

// Shipment is a snapshot for a peer: an envelope with one MsgSnap, the table,
// and from this node's disk the range's history below Image.Tenures().
type Shipment struct {
	Envelope *Envelope
	Image    *lease.Image
}

// Effects is what came of a turn. It must be carried out before the next.
type Effects struct {
	Write     *durable.Write
	Envelopes []*Envelope
	Replies   []*replica.Call

	stage           []replica.Image
	ship            []Shipment
	now, wake       clock.Instant
	changed, ticked bool
	err             error
}

// CarryOut hands the effects to a driver.
func (e *Effects) CarryOut(d Driver) {
	// The status goes first, so that whoever gets a reply sees what led to it.
	if e.changed || e.ticked {
		d.Publish(e.changed)
	}
	// Nothing here waits for this write. What does comes out after Persisted.
	for _, envelope := range e.Envelopes {
		d.Send(envelope)
	}
	if e.Write != nil {
		d.Write(e.Write)
	}
	d.Answer(e.Replies)
	for _, image := range e.stage {
		d.Stage(image)
	}
	for _, shipment := range e.ship {
		d.Ship(shipment)
	}
	if e.err != nil {
		d.Stop(e.err)
	} else {
		d.Wake(e.now, e.wake)
	}
}
