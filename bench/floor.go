package main

import (
	"context"
	"io"
	"net"
	"strings"
)

// floorRecord is what cmd/floor takes and answers.
type floorRecord [96]byte

// floorSystem is the machine's limit for callers that share nothing.
var floorSystem = system{"floor", func(ctx context.Context, l *lab, nodes int) (cluster, error) {
	binary, err := l.build(ctx, ".", "floor")
	if err != nil {
		return nil, err
	}
	all, err := l.newServers(nodes)
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		s.args = []string{binary, "-listen", s.addr, "-log", s.data(), "-follow"}
	}
	all[0].args = append(all[0].args, "-follow=false", "-followers", strings.Join(all[1:].addrs(), " "))
	return floorCluster{all}, all.launch(ctx, all[0].accepts)
}}

type floorCluster struct{ servers }

func (c floorCluster) processes() servers { return c.servers }

func (c floorCluster) leader(context.Context) (*server, error) { return c.servers[0], nil }

func (c floorCluster) connect(ctx context.Context, _ bool) (client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.servers[0].addr)
	return &floorClient{Conn: conn}, err
}

// floorClient has one caller.
type floorClient struct {
	net.Conn
	record floorRecord
}

func (c *floorClient) close() { _ = c.Close() }

func (c *floorClient) cycle(context.Context, string) error {
	for range 2 {
		if _, err := c.Write(c.record[:]); err != nil {
			return err
		}
		if _, err := io.ReadFull(c, c.record[:]); err != nil {
			return err
		}
	}
	return nil
}
