package rpc

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/http"

	"connectrpc.com/connect"

	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/dial"
	"github.com/tenure-lease/tenure/internal/transport/protocol"
)

// readBufferBytes has room for a message of some hundreds of replies.
const readBufferBytes = 32 << 10

// errNotUpgraded is what an old node, a proxy and any refusal come to. HTTP/2 is tried
// next, and explains a refusal.
var errNotUpgraded = errors.New("the connection was not upgraded")

// errIndirect says that a proxy, or a translation of addresses, is in the way.
var errIndirect = errors.New("the connection is not straight to a node")

// upgraded is the batch stream on a connection of its own, with no HTTP under it.
type upgraded struct {
	conn net.Conn
	in   *bufio.Reader
	out  protocol.Framer
}

// upgrade returns a stream that lasts until ctx ends. Its error is errNotUpgraded,
// unless no other way to e could do better.
func (n *network) upgrade(ctx context.Context, e pool.Endpoint) (pool.Stream, *tenurev1.Topology, error) {
	if _, futile := n.noUpgrade.Load(e.Addr); futile {
		return nil, nil, errNotUpgraded
	}
	conn, err := n.target(e).Dial(ctx, string(http1))
	if socket, ok := errors.AsType[*net.OpError](err); ok && socket.Op == "dial" {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, errNotUpgraded
	}
	keep := context.AfterFunc(ctx, func() { closeAtOnce(conn) })
	s := &upgraded{conn: conn, in: bufio.NewReaderSize(conn, readBufferBytes)}
	topology, err := s.greet(e, n.secrets.Key())
	if err == nil {
		return s, topology, nil
	}
	_, proven := n.streamed.Load(e.Addr)
	silent := !keep()
	// Silence may be a proxy that holds upgrades back, which must not keep the client out.
	if closeAtOnce(conn); errors.Is(err, errIndirect) || silent && !proven {
		n.noUpgrade.Store(e.Addr, struct{}{})
	}
	return nil, nil, cmp.Or(ctx.Err(), errNotUpgraded)
}

// closeAtOnce skips TLS's goodbye. Nothing less frees a write to a server that has stopped reading.
func closeAtOnce(conn net.Conn) { dial.Socket(conn).Close() }

func (s *upgraded) greet(e pool.Endpoint, key string) (*tenurev1.Topology, error) {
	req, err := http.NewRequest(http.MethodGet, e.URL()+protocol.UpgradePath, nil)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol.UpgradeProtocol}, protocol.ProgramHeader: {"1"}}
	req.Header.Set(protocol.EndsHeader, protocol.Ends(s.conn.LocalAddr().String(), s.conn.RemoteAddr()))
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	if err := req.Write(s.conn); err != nil {
		return nil, err
	}
	res, err := http.ReadResponse(s.in, req) //nolint:bodyclose // Closing it would wait for a page that nobody wants.
	if err == nil && res.StatusCode == http.StatusUpgradeRequired {
		return nil, errIndirect
	}
	if err != nil || res.StatusCode != http.StatusSwitchingProtocols || res.Header.Get("Upgrade") != protocol.UpgradeProtocol {
		return nil, errNotUpgraded
	}
	first, err := s.Receive()
	if first.GetTopology() == nil {
		return nil, errors.Join(errNotUpgraded, err)
	}
	return first.Topology, nil
}

func (s *upgraded) Send(batch *tenurev1.CallBatch) error {
	_, err := s.conn.Write(s.out.Frame(protocol.Batch, batch))
	return err
}

func (s *upgraded) Receive() (*tenurev1.ReplyBatch, error) {
	prefix, err := s.in.Peek(protocol.PrefixBytes)
	if err != nil {
		return nil, err
	}
	flags, size := protocol.Flags(prefix[0]), int(binary.BigEndian.Uint32(prefix[1:]))
	if flags != protocol.Batch && flags != protocol.Last {
		return nil, errors.New("the server sent a message of an unknown kind")
	}
	message, err := protocol.Next(s.in, protocol.PrefixBytes+size)
	if err != nil {
		return nil, err
	}
	if message = message[protocol.PrefixBytes:]; flags == protocol.Last {
		var why tenurev1.Refusal
		return nil, errors.Join(why.UnmarshalVT(message), connect.NewWireError(connect.Code(why.Code), errors.New(why.Message)))
	}
	batch := new(tenurev1.ReplyBatch)
	return batch, batch.UnmarshalVT(message)
}
