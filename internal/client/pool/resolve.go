package pool

import (
	"context"
	"net/netip"
	"slices"
)

// AwaitLookups returns once a node has answered, or every endpoint's name has
// been looked up. A call's patience starts then, since slow name servers are no
// outage. The error is ctx's.
func (p *Pool) AwaitLookups(ctx context.Context) error {
	select {
	case <-p.lookedUp:
		return nil
	default:
	}
	select {
	case <-p.lookedUp:
	case <-p.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (p *Pool) announceLookups() {
	select {
	case <-p.lookedUp:
	default:
		if p.firstAnswer != 0 || !slices.ContainsFunc(p.targets, func(t *target) bool { return !t.lookedUp }) {
			close(p.lookedUp)
		}
	}
}

// spread keeps a target for each address that the name of endpoint t stands
// for, so that each node is judged on its own. It reports whether t is still one.
func (p *Pool) spread(t *target, addrs []netip.Addr) bool {
	fresh := slices.DeleteFunc(slices.Clone(addrs), func(ip netip.Addr) bool {
		return slices.ContainsFunc(p.targets, func(other *target) bool {
			return !other.advertised && other.Endpoint == Endpoint{t.Addr, t.TLS, ip}
		})
	})
	if !slices.Contains(addrs, t.IP) {
		if len(fresh) == 0 {
			if t.conn == nil && t.dialing == 1 {
				p.targets = slices.DeleteFunc(p.targets, func(other *target) bool { return other == t })
			}
			return false
		}
		t.IP, fresh = fresh[0], fresh[1:]
	}
	for _, ip := range fresh {
		p.targets = append(p.targets, &target{Endpoint: Endpoint{t.Addr, t.TLS, ip}, lookedUp: true})
	}
	return true
}
