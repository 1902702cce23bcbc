package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-lease/tenure"
)

var tenureSystem = tenureWith("tenure", 1, false)

type tenureCluster struct {
	servers
	tls *tls.Config
}

func tenureWith(name string, ranges int, secure bool, flags ...string) system {
	return system{name, func(ctx context.Context, l *lab, nodes int) (cluster, error) {
		binary, err := l.build(ctx, "..", "tenure")
		if err != nil {
			return nil, err
		}
		c := &tenureCluster{}
		if c.servers, err = l.newServers(nodes); err != nil {
			return nil, err
		}
		common := append([]string{"--ranges", strconv.Itoa(ranges)}, flags...)
		if nodes > 1 {
			common = append(common, "--cluster", c.list(func(s *server) string { return s.name + "=" + s.peerAddr }))
		}
		if secure {
			flags, err := c.makeCertificates(ctx, binary)
			if err != nil {
				return nil, err
			}
			common = append(common, flags...)
		}
		for _, s := range c.servers {
			s.args = append([]string{binary, "serve", "--data", s.data(), "--listen", s.addr, "--node", s.name, "--peer-listen", s.peerAddr, "--redis-listen", s.redisAddr}, common...)
		}
		return c, c.launch(ctx, c.ready)
	}}
}

func (c *tenureCluster) makeCertificates(ctx context.Context, binary string) (flags []string, err error) {
	in := func(name string) string { return filepath.Join(c.servers[0].dir, "certs", name) }
	if out, err := exec.CommandContext(ctx, binary, "certs", in(""), "127.0.0.1").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	authority, err := os.ReadFile(in("ca.crt"))
	c.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	c.tls.RootCAs.AppendCertsFromPEM(authority)
	return []string{"--tls-ca", in("ca.crt"), "--tls-cert", in("127.0.0.1.crt"), "--tls-key", in("127.0.0.1.key")}, err
}

// fetch gets a path, or posts a JSON body to it.
func (c *tenureCluster) fetch(ctx context.Context, s *server, path, body string) ([]byte, error) {
	method, scheme := http.MethodGet, "http://"
	if body != "" {
		method = http.MethodPost
	}
	if c.tls != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, method, scheme+s.addr+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{TLSClientConfig: c.tls.Clone(), DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", path, response.Status, data)
	}
	return data, err
}

// ready also waits for the leaders to be spread.
func (c *tenureCluster) ready(ctx context.Context) error {
	for _, s := range c.servers {
		if _, err := c.fetch(ctx, s, "/readyz", ""); err != nil {
			return err
		}
	}
	leads, err := c.leads(ctx)
	if err == nil && slices.Max(leads) > slices.Min(leads)+1 {
		err = fmt.Errorf("the nodes lead %v ranges", leads)
	}
	return err
}

// leads counts the ranges that each server leads.
func (c *tenureCluster) leads(ctx context.Context) ([]int, error) {
	data, err := c.fetch(ctx, c.servers[0], "/tenure.v1.AdminService/Status", "{}")
	if err != nil {
		return nil, err
	}
	var status struct {
		Nodes []struct {
			Name  string
			Leads []int
		}
	}
	err = json.Unmarshal(data, &status)
	leads := make([]int, len(c.servers))
	for _, n := range status.Nodes {
		if i := slices.IndexFunc(c.servers, func(s *server) bool { return s.name == n.Name }); i >= 0 {
			leads[i] = len(n.Leads)
		}
	}
	return leads, err
}

func (c *tenureCluster) processes() servers { return c.servers }

func (c *tenureCluster) leader(ctx context.Context) (*server, error) {
	leads, err := c.leads(ctx)
	if err != nil || slices.Max(leads) == 0 {
		return nil, errors.Join(err, errors.New("no leader was found"))
	}
	return c.servers[slices.Index(leads, slices.Max(leads))], nil
}

// metric sums a metric over its labels and the servers that are running.
func (c *tenureCluster) metric(ctx context.Context, name string) (sum float64, err error) {
	found := false
	for _, s := range c.servers {
		if s.cmd == nil {
			continue
		}
		page, err := c.fetch(ctx, s, "/metrics", "")
		if err != nil {
			return 0, err
		}
		for line := range strings.Lines(string(page)) {
			if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
				fields := strings.Fields(line)
				value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
				if err != nil {
					return 0, err
				}
				sum, found = sum+value, true
			}
		}
	}
	if !found {
		return 0, fmt.Errorf("there is no metric %s", name)
	}
	return sum, nil
}

type tenureClient struct {
	*tenure.Client
	cluster *tenureCluster
}

func (c *tenureCluster) connect(ctx context.Context, _ bool) (client, error) {
	t, err := tenure.New(tenure.Config{Endpoints: c.addrs(), TLS: c.tls})
	if err != nil {
		return nil, err
	}
	_, err = t.Get(ctx, "connect")
	return &tenureClient{t, c}, err
}

func (c *tenureClient) close() { _ = c.Close() }

func claim(name string, ttl time.Duration) tenure.Claim {
	return tenure.Claim{Name: name, TTL: ttl, Holder: holder}
}

func (c *tenureClient) cycle(ctx context.Context, name string) error {
	l, err := c.TryAcquire(ctx, claim(name, 10*time.Second))
	if err != nil {
		return err
	}
	return l.Release(ctx)
}

func (c *tenureClient) contender(_ context.Context, name string, inside func()) (func(context.Context) error, error) {
	return func(ctx context.Context) error {
		l, err := c.Acquire(ctx, claim(name, 10*time.Second))
		if err != nil {
			return err
		}
		inside()
		return l.Release(ctx)
	}, nil
}

func (c *tenureClient) leave(ctx context.Context, name string, ttl time.Duration) error {
	l, err := c.TryAcquire(ctx, claim(name, ttl))
	if err == nil {
		l.Abandon()
	}
	return err
}

func (c *tenureClient) grant(ctx context.Context, name string) error {
	return c.leave(ctx, name, time.Minute)
}

func (c *tenureClient) read(ctx context.Context, name string, mode readMode) error {
	status, err := c.Get(ctx, name, [...]tenure.Consistency{tenure.ReadLease, tenure.ReadIndex, tenure.ReadStale}[mode])
	if err == nil && (status.Lease == nil || status.Lease.Holder != holder) {
		err = fmt.Errorf("%s is %+v", name, status)
	}
	return err
}

func (c *tenureClient) watch(ctx context.Context, prefix string, gone func()) error {
	began := make(chan error, 1)
	go func() {
		// After a reset, the names that are not shown again have gone.
		held, missing, synced := map[string]bool{}, map[string]bool{}, false
		for event, err := range c.WatchPrefix(ctx, prefix) {
			if !synced && (err != nil || event.Kind == tenure.EventSynced) {
				synced = true
				began <- err
			}
			switch event.Kind {
			case tenure.EventReset:
				held, missing = map[string]bool{}, held
			case tenure.EventPresent, tenure.EventAcquired:
				held[event.Name] = true
				delete(missing, event.Name)
			case tenure.EventSynced:
				for range missing {
					gone()
				}
			case tenure.EventVacant:
				delete(held, event.Name)
				gone()
			}
		}
	}()
	return <-began
}

// holdMore adds self-renewing leases until there are total.
func (c *tenureClient) holdMore(ctx context.Context, held []*tenure.Lease, total int, ttl time.Duration) ([]*tenure.Lease, error) {
	first := len(held)
	held = append(held, make([]*tenure.Lease, total-first)...)
	return held, forEach(ctx, total-first, func(ctx context.Context, i int) (err error) {
		held[first+i], err = c.TryAcquire(ctx, claim(numbered("held", first+i), ttl))
		return err
	})
}

// countLost asks the servers too, in case one let a lease go that its holder
// still believes in.
func (c *tenureClient) countLost(ctx context.Context, held []*tenure.Lease) (int, error) {
	expired, err := c.cluster.metric(ctx, "tenure_expiries_total")
	lost := 0
	for _, l := range held {
		if l.Context().Err() != nil {
			lost++
		}
	}
	return max(lost, int(expired)), err
}

// renewals holds more and more leases, until one is lost or refused.
func (c *tenureClient) renewals(ctx context.Context, l *lab) (best float64, err error) {
	const ttl, most, counter = 2 * time.Second, 1_000_000, "tenure_memory_renewals_total"
	var held []*tenure.Lease
	for n := 150_000 / l.shrink; n <= most/l.shrink; n += n / 7 {
		if held, err = c.holdMore(ctx, held, n, ttl); errors.Is(err, tenure.ErrLost) || errors.Is(err, tenure.ErrUnavailable) {
			break
		}
		before, metricErr := c.cluster.metric(ctx, counter)
		began := time.Now()
		if err = errors.Join(err, metricErr, pause(ctx, 2*l.span)); err != nil {
			return 0, err
		}
		after, metricErr := c.cluster.metric(ctx, counter)
		rate := (after - before) / time.Since(began).Seconds()
		lost, err := c.countLost(ctx, held)
		if err = errors.Join(err, metricErr); err != nil {
			return 0, err
		}
		log.Printf("    %d leases: %.0f renewals a second, %d lost", n, rate, lost)
		if lost > 0 {
			break
		}
		best = max(best, rate)
	}
	if best == 0 {
		return 0, errors.New("leases were lost even at the lowest rate")
	}
	return best, nil
}
