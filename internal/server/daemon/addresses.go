package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
)

// settleAddresses puts the addresses in their plain form, fills in those that
// follow from others, and returns the founders.
func (c *Config) settleAddresses() (founders []registry.Member, err error) {
	for _, a := range []struct {
		flag  string
		addr  *string
		parse func(string) (string, error)
	}{
		{"listen", &c.Listen, bootstrap.ParseListen},
		{"advertise", &c.Advertise, bootstrap.ParseAddr},
		{"redis-listen", &c.RedisListen, bootstrap.ParseListen},
		{"peer-listen", &c.PeerListen, bootstrap.ParseListen},
		{"peer-advertise", &c.PeerAdvertise, bootstrap.ParseAddr},
	} {
		if *a.addr == "" && a.addr != &c.Listen {
			continue
		}
		if *a.addr, err = a.parse(*a.addr); err != nil {
			return nil, fmt.Errorf("--%s: %w", a.flag, err)
		}
	}
	if c.Join, err = bootstrap.ParseAddrs(c.Join); err != nil {
		return nil, fmt.Errorf("--join: %w", err)
	}
	if founders, err = bootstrap.ParseFounders(c.Cluster); err != nil {
		return nil, fmt.Errorf("--cluster: %w", err)
	}
	if err := bootstrap.CheckName(c.Node); err != nil && c.Node != "" {
		return nil, fmt.Errorf("--node: %w", err)
	}
	return founders, c.settlePeerAddress(founders)
}

func (c *Config) settlePeerAddress(founders []registry.Member) error {
	switch {
	case len(founders) > 0 && len(c.Join) > 0:
		return errors.New("--cluster founds a cluster and --join enters one that exists: give only one of them")
	case len(founders)+len(c.Join) > 0 && c.Node == "":
		return errors.New("--node is missing: give this node's name in the cluster")
	case len(founders) > 0:
		i := slices.IndexFunc(founders, func(m registry.Member) bool { return m.Name == c.Node })
		if i < 0 {
			return fmt.Errorf("--cluster does not list this node, %s: correct --node, or use --join to add a node to a running cluster", c.Node)
		}
		listed := founders[i].PeerAddr
		if c.PeerAdvertise != "" && c.PeerAdvertise != listed {
			return fmt.Errorf("--cluster puts this node at %s, and --peer-advertise at %s: leave out --peer-advertise", listed, c.PeerAdvertise)
		}
		c.PeerAdvertise, c.PeerListen = listed, cmp.Or(c.PeerListen, listed)
	case c.PeerListen == "" && (len(c.Join) > 0 || c.PeerAdvertise != ""):
		return errors.New("--peer-listen is missing: give an address for the other nodes to connect to")
	case c.PeerListen != "" && c.PeerAdvertise == "" && bootstrap.IsWildcard(c.PeerListen):
		return fmt.Errorf("--peer-listen %s names no host: give --peer-advertise, the address at which other nodes reach this one", c.PeerListen)
	}
	return nil
}

// reachedAt returns where to find a listener that was asked to bind typed. One
// on every interface is taken to be on the host of hint, or else on this host's name.
func reachedAt(typed string, bound net.Addr, hint string) string {
	host, _, _ := net.SplitHostPort(typed)
	_, port, _ := net.SplitHostPort(bound.String())
	if bootstrap.IsWildcard(typed) {
		host, _, _ = net.SplitHostPort(hint)
	}
	if host == "" {
		host, _ = os.Hostname()
	}
	return net.JoinHostPort(cmp.Or(host, "localhost"), port)
}
