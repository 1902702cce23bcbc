package peer

import (
	"net/http"
	"strconv"

	"github.com/tenure-lease/tenure/internal/core/durable"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// The headers with which a node introduces itself.
const (
	clusterHeader = "Tenure-Peer-Cluster"
	fromHeader    = "Tenure-Peer-From"
	toHeader      = "Tenure-Peer-To"
	knowsHeader   = "Tenure-Peer-Version"
	// AddrHeader carries the address at which the caller can be reached.
	AddrHeader = "Tenure-Peer-Addr"
)

// Caller is what a request to a peer port says of its sender. What it does not say is zero.
type Caller struct {
	Cluster durable.ClusterID
	// To is the member that it expects to find there.
	From, To registry.NodeID
	Addr     string
	Knows    version.Number
}

// CallerOf reads a request's introduction.
func CallerOf(r *http.Request) Caller {
	number := func(header string, bits int) uint64 {
		n, err := strconv.ParseUint(r.Header.Get(header), 16, bits)
		if err != nil {
			return 0
		}
		return n
	}
	return Caller{
		Cluster: durable.ClusterID(number(clusterHeader, 64)),
		From:    registry.NodeID(number(fromHeader, 64)), To: registry.NodeID(number(toHeader, 64)),
		Addr: r.Header.Get(AddrHeader),
		// The first version does not say which it is.
		Knows: max(version.Number(number(knowsHeader, 32)), version.First),
	}
}

func (t *Transport) introduction() http.Header {
	return http.Header{
		clusterHeader: {t.config.Identity.Cluster.String()},
		fromHeader:    {t.config.Identity.Node.String()},
		knowsHeader:   {strconv.FormatUint(uint64(version.Latest), 16)},
		AddrHeader:    {t.config.Dialer.Addr},
	}
}
