package dial

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// LookupLimit outlasts a resolver that waits for several dead name servers.
	LookupLimit = 30 * time.Second
	// freshWait is how long a look-up may take before the last answer is used.
	freshWait = 100 * time.Millisecond
	// maxHosts and maxAddrs are far more than a cluster has.
	maxHosts, maxAddrs = 1024, 16
)

// Resolver looks names up afresh each time, and falls back on its last answer
// while the name servers are slow or failing. A holder that must reconnect
// within its TTL cannot wait for them. The zero value asks the system.
type Resolver struct {
	// Lookup, if set, replaces the system's resolver.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

	mu    sync.Mutex
	hosts map[string]*host
}

// system serves a nil *Resolver, so that a process's dials share their answers.
var system Resolver

// host is what is known of one name. The resolver's mutex guards it.
type host struct {
	addrs   []netip.Addr
	running *lookup
	dials   int
}

// lookup goes on when its callers give up, so that one with a short time limit
// succeeds on a later try.
type lookup struct {
	began time.Time
	done  chan struct{}
	err   error // set before done is closed
}

// Resolve returns the addresses that the host of addr stands for.
func (r *Resolver) Resolve(ctx context.Context, addr string) ([]netip.Addr, error) {
	name, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	if ip, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{ip}, nil
	}
	r = r.orSystem()
	r.mu.Lock()
	h := r.host(name)
	if h.running == nil {
		h.running = &lookup{began: time.Now(), done: make(chan struct{})}
		go r.look(name, h, h.running)
	}
	running := h.running
	var impatience <-chan time.Time
	if h.addrs != nil {
		impatience = time.After(freshWait - time.Since(running.began))
	}
	r.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, &net.DNSError{Name: name, Err: "the look-up is slow", UnwrapErr: ctx.Err(), IsTimeout: true}
	case <-impatience:
	case <-running.done:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if h.addrs == nil {
		return nil, running.err
	}
	return slices.Clone(h.addrs), nil
}

func (r *Resolver) orSystem() *Resolver {
	if r == nil {
		return &system
	}
	return r
}

func (r *Resolver) host(name string) *host {
	if r.hosts[name] == nil {
		if r.hosts == nil || len(r.hosts) == maxHosts {
			r.hosts = map[string]*host{}
		}
		r.hosts[name] = new(host)
	}
	return r.hosts[name]
}

func (r *Resolver) look(name string, h *host, l *lookup) {
	ctx, cancel := context.WithTimeout(context.Background(), LookupLimit)
	defer cancel()
	addrs, err := r.ask(ctx, name)
	failure, _ := errors.AsType[*net.DNSError](err)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		h.addrs = addrs
	case failure == nil:
		err = &net.DNSError{Name: name, Err: err.Error()}
	case failure.IsNotFound:
		h.addrs = nil // Its addresses may be another's by now.
	}
	l.err, h.running = err, nil
	close(l.done)
}

func (r *Resolver) ask(ctx context.Context, name string) (addrs []netip.Addr, err error) {
	var found []netip.Addr
	if r.Lookup != nil {
		found, err = r.Lookup(ctx, name)
	} else {
		found, err = net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	}
	for _, ip := range found {
		if ip = ip.Unmap(); len(addrs) < maxAddrs && !slices.Contains(addrs, ip) {
			addrs = append(addrs, ip)
		}
	}
	if err == nil && addrs == nil {
		err = &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	return addrs, err
}

// inTurn returns addrs beginning with another one for each dial of addr. A
// frozen server still accepts connections, and must not always be first.
func (r *Resolver) inTurn(addr string, addrs []netip.Addr) []netip.Addr {
	if len(addrs) == 1 {
		return addrs
	}
	r = r.orSystem()
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.host(addr)
	first := h.dials % len(addrs)
	h.dials++
	return slices.Concat(addrs[first:], addrs[:first])
}
