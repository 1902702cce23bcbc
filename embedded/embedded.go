// Package embedded runs a Tenure node inside your own program, so that a few
// copies of it can share leases with no other service.
//
// The node is the one that `tenure serve` runs, and can be in a cluster with
// such nodes. It reads no flags or environment and handles no signals. Reach it
// with the ordinary client, and look after it with the tenure command.
package embedded

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/server/daemon"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

// Config is a node's settings, which mean what the flags of the same names
// mean to `tenure serve`. Only Data is needed.
type Config struct {
	// Data is a directory for this node alone. It must outlast restarts.
	Data string
	// Listen is the address for clients. The default is a free port on loopback.
	Listen string
	// Advertise is where clients reach the node, if not at Listen.
	Advertise string

	// Node is this node's name.
	Node string
	// Cluster founds a cluster. It maps the name of each founder, this one
	// included, to its peer address, and must be the same on all of them.
	Cluster map[string]string
	// Join enters a running cluster instead, through any of these peer addresses.
	Join []string
	// PeerListen is the address for other nodes. The default is this node's in Cluster.
	PeerListen string
	// PeerAdvertise is where other nodes reach this one, if not at PeerListen.
	PeerAdvertise string
	// ElectionTimeout is how long a leader may be silent. The default is a second.
	ElectionTimeout time.Duration

	// TLSCert, TLSKey and TLSCA name PEM files, which are read again when they change.
	TLSCert, TLSKey, TLSCA string
	// AdminKey is the first admin key. With it, every call needs a key.
	AdminKey string
	// Insecure allows listening beyond loopback without TLS or keys.
	Insecure bool

	// Logger takes the node's log. The default discards it. The node never
	// waits for it: if its handler blocks, lines are queued and then dropped.
	Logger *slog.Logger
}

// Node is a running node. Its methods are safe for concurrent use.
type Node struct{ daemon *daemon.Daemon }

// Start returns once the node is listening, without waiting for other nodes.
// Clients wait for the cluster by themselves; so does [Node.Ready].
func Start(config Config) (*Node, error) {
	c := daemon.Defaults()
	c.Data, c.Listen, c.Advertise = config.Data, cmp.Or(config.Listen, "127.0.0.1:0"), config.Advertise
	c.Node, c.Join, c.PeerListen, c.PeerAdvertise = config.Node, config.Join, config.PeerListen, config.PeerAdvertise
	for name, addr := range config.Cluster {
		c.Cluster = append(c.Cluster, name+"="+strings.TrimSpace(addr))
	}
	c.ElectionTimeout = cmp.Or(config.ElectionTimeout, c.ElectionTimeout)
	c.TLS = tlsfiles.Paths{Cert: config.TLSCert, Key: config.TLSKey, CA: config.TLSCA}
	c.AdminKey, c.Insecure = strings.TrimSpace(config.AdminKey), config.Insecure
	c.Log = cmp.Or(config.Logger, c.Log)
	d, err := daemon.Start(c)
	if err != nil {
		return nil, reword(err)
	}
	return &Node{d}, nil
}

// Endpoint returns the node's address, for the client's Config.Endpoints.
func (n *Node) Endpoint() string { return n.daemon.Endpoint() }

// Ready waits until calls to the node will succeed. If ctx ends or the node
// stops first, the error says what it was waiting for.
func (n *Node) Ready(ctx context.Context) error { return reword(n.daemon.Ready(ctx)) }

// Done is closed when the node has stopped. It stops by itself if its disk
// fails, or it is removed from its cluster; Close then says why.
func (n *Node) Done() <-chan struct{} { return n.daemon.Done() }

// Close hands over what the node leads, stops it, and frees its ports and its
// directory. Release leases first: their holders may have no other node to go to.
func (n *Node) Close() error { return reword(n.daemon.Close()) }

// fieldError is a node's error, speaking of Config's fields instead of flags.
type fieldError struct{ error }

func reword(err error) error {
	if err == nil {
		return nil
	}
	return fieldError{err}
}

func (e fieldError) Unwrap() error { return e.error }

func (e fieldError) Error() string {
	return "tenure: " + strings.NewReplacer(
		"--data", "Config.Data", "--listen", "Config.Listen", "--advertise", "Config.Advertise",
		"--node", "Config.Node", "--cluster", "Config.Cluster", "--join", "Config.Join",
		"--peer-listen", "Config.PeerListen", "--peer-advertise", "Config.PeerAdvertise",
		"--election-timeout", "Config.ElectionTimeout",
		"--tls-cert", "Config.TLSCert", "--tls-key", "Config.TLSKey", "--tls-ca", "Config.TLSCA",
		"--admin-key-file", "Config.AdminKey", "--insecure", "Config.Insecure",
	).Replace(e.error.Error())
}
