package pool

import (
	"fmt"

	"connectrpc.com/connect"
)

// identity is the one cluster that a pool calls. Two would each grant the same name.
type identity struct {
	// cluster is the first to have answered, and toldBy is where.
	cluster string
	toldBy  Endpoint
	// settled means that a call has gone to it, so the client may hold or wait.
	settled bool
}

// strangerError is an address at which another cluster answers.
type strangerError struct {
	at           Endpoint
	theirs, ours string
}

func (e *strangerError) Error() string {
	return fmt.Sprintf("%s now answers for cluster %.40q, not %.40q, and is not used (if that node was wiped, start it with --join; after a restore, start this client again)",
		e.at, e.theirs, e.ours)
}

// identify takes in that e has answered for a cluster, and returns an error if
// that is another. An empty id, from a node that is yet to join one, says nothing.
//
// A new client cannot tell which of two is meant, and stops. One that is settled
// knows, and must not give up its leases because one node was started wrongly.
func (p *Pool) identify(e Endpoint, cluster string) error {
	switch {
	case cluster == "" || cluster == p.cluster:
		return nil
	case p.cluster == "":
		p.cluster, p.toldBy = cluster, e
		return nil
	case p.settled || p.stopped != nil:
	case e == p.toldBy:
		p.stop(refusal(connect.CodeInvalidArgument, fmt.Sprintf(
			"endpoint %s has answered for different clusters, %.40q and then %.40q: make it lead to one, or start the client again if the data was restored or wiped", e, p.cluster, cluster)))
	default:
		p.stop(refusal(connect.CodeInvalidArgument, fmt.Sprintf(
			"endpoints belong to different clusters (%s to %.40q, %s to %.40q), which would each grant the same name: list the nodes of one", p.toldBy, p.cluster, e, cluster)))
	}
	return &strangerError{e, cluster, p.cluster}
}

// Identify returns an error if an answer from e, to a single call, names a
// cluster other than the pool's. The answer must then be ignored.
func (p *Pool) Identify(e Endpoint, cluster string) error {
	p.lock()
	defer p.unlock()
	return p.identify(e, cluster)
}

// Stranger is Identify for an answer to a dial, which is yet to be judged. It changes
// nothing, and returns an error only once the pool has settled on another cluster.
func (p *Pool) Stranger(e Endpoint, cluster string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.settled || p.cluster == "" || cluster == "" || cluster == p.cluster {
		return nil
	}
	return &strangerError{e, cluster, p.cluster}
}
