package daemon

import "fmt"

const (
	// storageFiles covers the tables that Pebble keeps open, its logs and
	// compactions, snapshots, and odd files such as certificates.
	storageFiles = 192
	// peerFiles is for the largest cluster. Half is for the peer port, and half for
	// connections that this node opens or that the peer transport has taken over.
	peerFiles = 192
	// maxSpare gives a newcomer time for its handshake amid a flood of others.
	maxSpare = 256
	// minFiles is the fewest with which a small node works.
	minFiles = 48
)

// quotas shares out the files that the process may still open, so that no
// number of connections can take those that storage and peers need.
func (c *Config) quotas(free int) (clients, peers connectionQuota, err error) {
	if free < minFiles {
		return clients, peers, fmt.Errorf("this process may open only %d more files, and a node needs %d at least: %s", free, minFiles, raiseFileLimit)
	}
	reserve := storageFiles
	if c.PeerListen != "" {
		reserve += peerFiles
	}
	// Under a very low limit each share shrinks, and suits a small table and cluster.
	scaled := min(reserve, free*3/4)
	peerPort := peerFiles / 2 * scaled / reserve
	peers = connectionQuota{admitted: peerPort - peerPort/3, spare: peerPort / 3}
	peers.refusal = fmt.Errorf("the node has %d busy connections on its peer port, which is its limit", peers.admitted)

	left := free - scaled
	clients = connectionQuota{admitted: c.MaxConnections, spare: min(maxSpare, left/4)}
	clients.refusal = fmt.Errorf("the node has %d busy connections, which is its --max-connections", clients.admitted)
	if room := left - clients.spare; room < clients.admitted {
		clients.admitted = room
		clients.refusal = fmt.Errorf("the node has %d busy connections, which is all that its limit on open files allows: %s", room, raiseFileLimit)
		c.Log.Warn("the limit on open files leaves room for fewer connections than --max-connections: "+raiseFileLimit, "connections", room)
	}
	return clients, peers, nil
}

const raiseFileLimit = "raise it with 'ulimit -n', or LimitNOFILE= under systemd"
