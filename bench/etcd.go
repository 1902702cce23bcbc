package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
)

// etcd runs with its defaults: every commit synced, and a 1 s election timeout.
var etcdSystem = system{"etcd", func(ctx context.Context, l *lab, nodes int) (cluster, error) {
	binary, err := l.build(ctx, ".", "etcd")
	if err != nil {
		return nil, err
	}
	all, err := l.newServers(nodes)
	if err != nil {
		return nil, err
	}
	founders := all.list(func(s *server) string { return s.name + "=http://" + s.peerAddr })
	for _, s := range all {
		s.args = []string{
			binary, "--name", s.name, "--data-dir", s.data(), "--initial-cluster", founders, "--log-level", "error",
			"--listen-client-urls", "http://" + s.addr, "--advertise-client-urls", "http://" + s.addr,
			"--listen-peer-urls", "http://" + s.peerAddr, "--initial-advertise-peer-urls", "http://" + s.peerAddr,
		}
	}
	c := etcdCluster{all}
	return c, all.launch(ctx, func(ctx context.Context) error {
		_, err := c.leader(ctx)
		return err
	})
}}

type etcdCluster struct{ servers }

func (c etcdCluster) processes() servers { return c.servers }

func dialEtcd(endpoints ...string) (*etcd.Client, error) {
	return etcd.New(etcd.Config{Endpoints: endpoints, Logger: zap.NewNop()})
}

func (c etcdCluster) leader(ctx context.Context) (leader *server, err error) {
	e, err := dialEtcd(c.servers[0].addr)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	for _, s := range c.servers {
		status, err := e.Status(ctx, s.addr)
		if err != nil {
			return nil, err
		}
		if status.Leader == status.Header.MemberId {
			leader = s
		}
	}
	if leader == nil {
		return nil, errors.New("no leader was found")
	}
	return leader, nil
}

// etcdClient puts all of its keys on one lease, which spares each a grant.
type etcdClient struct {
	*etcd.Client
	shared etcd.LeaseID
}

// connect goes straight to the leader, or for a survivor to the followers, so
// that etcd loses no time in forwarding or in noticing a dead connection.
func (c etcdCluster) connect(ctx context.Context, survivor bool) (client, error) {
	leader, err := c.leader(ctx)
	if err != nil {
		return nil, err
	}
	var endpoints []string
	for _, s := range c.servers {
		if (s == leader) != survivor {
			endpoints = append(endpoints, s.addr)
		}
	}
	e, err := dialEtcd(endpoints...)
	if err != nil {
		return nil, err
	}
	shared, err := e.Grant(ctx, 3600)
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return &etcdClient{e, shared.ID}, nil
}

func (c *etcdClient) close() { _ = c.Close() }

func (c *etcdClient) create(ctx context.Context, name string, lease etcd.LeaseID) error {
	reply, err := c.Txn(ctx).If(etcd.Compare(etcd.CreateRevision(name), "=", 0)).Then(etcd.OpPut(name, holder, etcd.WithLease(lease))).Commit()
	if err == nil && !reply.Succeeded {
		err = fmt.Errorf("%s is held", name)
	}
	return err
}

func (c *etcdClient) grant(ctx context.Context, name string) error {
	return c.create(ctx, name, c.shared)
}

func (c *etcdClient) cycle(ctx context.Context, name string) error {
	if err := c.grant(ctx, name); err != nil {
		return err
	}
	reply, err := c.Delete(ctx, name)
	if err == nil && reply.Deleted != 1 {
		err = fmt.Errorf("%s was not held", name)
	}
	return err
}

func (c *etcdClient) contender(ctx context.Context, name string, inside func()) (func(context.Context) error, error) {
	session, err := concurrency.NewSession(c.Client, concurrency.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	mutex := concurrency.NewMutex(session, name)
	return func(ctx context.Context) error {
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		inside()
		return mutex.Unlock(ctx)
	}, nil
}

func (c *etcdClient) leave(ctx context.Context, name string, ttl time.Duration) error {
	lease, err := c.Grant(ctx, int64(ttl/time.Second))
	if err != nil {
		return err
	}
	if time.Duration(lease.TTL)*time.Second != ttl {
		return fmt.Errorf("a TTL of %v became %d s", ttl, lease.TTL)
	}
	return c.create(ctx, name, lease.ID)
}

func (c *etcdClient) read(ctx context.Context, name string, mode readMode) error {
	var options []etcd.OpOption
	if mode == stale {
		options = append(options, etcd.WithSerializable())
	}
	reply, err := c.Get(ctx, name, options...)
	if err == nil && (len(reply.Kvs) != 1 || string(reply.Kvs[0].Value) != holder) {
		err = fmt.Errorf("%s is %v", name, reply.Kvs)
	}
	return err
}

func (c *etcdClient) watch(ctx context.Context, prefix string, gone func()) error {
	events := c.Watch(ctx, prefix, etcd.WithPrefix(), etcd.WithFilterPut(), etcd.WithCreatedNotify())
	if first := <-events; !first.Created {
		return errors.Join(first.Err(), errors.New("the watch did not begin"))
	}
	go func() {
		for reply := range events {
			for range reply.Events {
				gone()
			}
		}
	}()
	return nil
}

// renewals pipelines keep-alives on eight streams. That is more than etcd's
// self-renewing client can send, so it is a ceiling for etcd.
func (c *etcdClient) renewals(ctx context.Context, l *lab) (float64, error) {
	const streams, window = 8, 256
	ids := make([]int64, window)
	if err := forEach(ctx, window, func(ctx context.Context, i int) error {
		lease, err := c.Grant(ctx, 60)
		if err == nil {
			ids[i] = int64(lease.ID)
		}
		return err
	}); err != nil {
		return 0, err
	}
	var renewed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range streams {
		group.Go(func() error {
			stream, err := etcdserverpb.NewLeaseClient(c.ActiveConnection()).LeaseKeepAlive(ctx)
			for sent := 0; err == nil && time.Since(began) < 2*l.span; sent++ {
				if err = stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: ids[sent%window]}); err != nil || sent < window {
					continue
				}
				var reply *etcdserverpb.LeaseKeepAliveResponse
				if reply, err = stream.Recv(); err == nil && reply.TTL <= 0 {
					err = errors.New("a lease was lost")
				}
				renewed.Add(1)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(renewed.Load()) / time.Since(began).Seconds(), err
}
