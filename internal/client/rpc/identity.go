package rpc

import (
	"fmt"
	"sync"

	"connectrpc.com/connect"
)

// Identity notices when answers come from different clusters, each of which
// would grant the same name. The zero value has heard from none.
type Identity struct {
	mu       sync.Mutex
	id, addr string // of the first answer
	mixed    error
}

// Observe records that addr answered for a cluster, and returns Err. An empty
// id, from a node that is yet to join one, says nothing.
func (i *Identity) Observe(addr, id string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.mixed != nil || id == "" || id == i.id:
	case i.id == "":
		i.id, i.addr = id, addr
	case i.addr == addr:
		i.mixed = connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(
			"endpoint %s has answered for different clusters, %q and then %q: make it lead to one, or start the client again if the data was restored or wiped", addr, i.id, id))
	default:
		i.mixed = connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(
			"endpoints belong to different clusters (%s to %q, %s to %q), which would each grant the same name: list the nodes of one", i.addr, i.id, addr, id))
	}
	return i.mixed
}

// Err returns an invalid_argument error once two clusters have answered.
func (i *Identity) Err() error { return i.Observe("", "") }
