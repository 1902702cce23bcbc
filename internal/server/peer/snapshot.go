package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"connectrpc.com/connect"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/gen/peerv1"
	"github.com/tenure-lease/tenure/internal/gen/peerv1/peerv1connect"
)

const (
	// historyBatchBytes is how much history the receiver syncs at a time.
	historyBatchBytes = 256 << 10
	// stallLimit frees a shipment's turn from a peer that answers pings, but whose disk hangs.
	stallLimit = time.Minute
)

// Archive is the part of the store that snapshots come from and go to.
type Archive interface {
	Stage(ctx context.Context, rangeID int, index uint64, image *lease.Image) error
	ExportHistory(ctx context.Context, rangeID int, below uint64) iter.Seq2[lease.Chunk, error]
	ImportHistory(rangeID int, chunks []lease.Chunk) error
}

// Ship returns once the peer has staged the snapshot, or cannot.
func (t *Transport) Ship(ctx context.Context, s node.Shipment) error {
	if err := t.awaitNode(ctx); err != nil {
		return err
	}
	url, ok := t.URL(s.Envelope.To)
	if !ok {
		return errors.New("its address is not known")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client := peerv1connect.NewSnapshotServiceClient(t.snapshots, url)
	out := shipper{stream: client.Ship(ctx), stalled: time.AfterFunc(stallLimit, cancel)}
	defer out.stalled.Stop()
	// After io.EOF the receiver has refused, and its response says why.
	if err := t.sendShipment(ctx, out, s); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err := out.stream.CloseAndReceive()
	return err
}

func (t *Transport) sendShipment(ctx context.Context, out shipper, s node.Shipment) error {
	envelope, err := encode(s.Envelope)
	if err != nil {
		return err
	}
	if err := out.send(&peerv1.ShipRequest{Envelope: envelope}); err != nil {
		return err
	}
	if _, err := s.Image.WriteTo(out); err != nil {
		return err
	}
	batch, size := new(peerv1.ShipRequest), 0
	for c, err := range t.config.Archive.ExportHistory(ctx, s.Envelope.Messages[0].Range, s.Image.Tenures()) {
		if err != nil {
			return err
		}
		batch.History = append(batch.History, &peerv1.HistoryChunk{First: c.First, Count: uint32(c.Count), EndedAt: int64(c.EndedAt), Data: c.Data})
		if size += len(c.Data); size >= historyBatchBytes {
			if err := out.send(batch); err != nil {
				return err
			}
			batch, size = new(peerv1.ShipRequest), 0
		}
	}
	batch.Last = true
	return out.send(batch)
}

// shipper is the sending end of a shipment. Writes to it are pieces of the image.
type shipper struct {
	stream  *connect.ClientStreamForClient[peerv1.ShipRequest, peerv1.ShipResponse]
	stalled *time.Timer
}

func (s shipper) send(req *peerv1.ShipRequest) error {
	s.stalled.Reset(stallLimit)
	return s.stream.Send(req)
}

func (s shipper) Write(piece []byte) (int, error) {
	if err := s.send(&peerv1.ShipRequest{Image: piece}); err != nil {
		return 0, err
	}
	return len(piece), nil
}

type snapshotService struct{ *Transport }

func (s snapshotService) Ship(ctx context.Context, stream *connect.ClientStream[peerv1.ShipRequest]) (*connect.Response[peerv1.ShipResponse], error) {
	in := &receiver{stream: stream}
	e, table, err := s.receiveImage(in)
	if err != nil {
		s.refused.Add(1)
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	m := e.Messages[0]
	for last := false; !last; {
		req, err := in.next()
		if err == nil {
			last, err = req.GetLast(), s.config.Archive.ImportHistory(m.Range, chunksOf(req))
		}
		if err != nil {
			return nil, err
		}
	}
	if err := s.config.Archive.Stage(ctx, m.Range, m.Raft.GetSnapshot().GetMetadata().GetIndex(), table.Image()); err != nil {
		return nil, err
	}
	s.node.ReceiveSnapshot(e, table)
	return connect.NewResponse(&peerv1.ShipResponse{}), nil
}

func (t *Transport) receiveImage(in *receiver) (*node.Envelope, *lease.Table, error) {
	first, err := in.next()
	if err != nil {
		return nil, nil, err
	}
	e, err := decode(first.GetEnvelope())
	switch {
	case err != nil:
		return nil, nil, err
	case !t.isForUs(e):
		return nil, nil, fmt.Errorf("the snapshot is for node %s, and this is %s", e.To, t.config.Identity.Node)
	case len(e.Messages) != 1 || e.Messages[0].Raft.GetType() != raftpb.MsgSnap ||
		e.Messages[0].Range < 0 || e.Messages[0].Range >= t.config.Identity.Ranges:
		return nil, nil, errMalformed
	}
	table, err := lease.ReadTable(bufio.NewReader(in))
	return e, table, err
}

func chunksOf(req *peerv1.ShipRequest) []lease.Chunk {
	var chunks []lease.Chunk
	for _, c := range req.GetHistory() {
		chunks = append(chunks, lease.Chunk{First: c.GetFirst(), Count: int(c.GetCount()), EndedAt: clock.Wall(c.GetEndedAt()), Data: c.GetData()})
	}
	return chunks
}

// receiver is the receiving end of a shipment. Reads from it are pieces of the image.
type receiver struct {
	stream *connect.ClientStream[peerv1.ShipRequest]
	unread []byte
}

func (r *receiver) next() (*peerv1.ShipRequest, error) {
	if !r.stream.Receive() {
		return nil, errors.Join(errors.New("the shipment ended early"), r.stream.Err())
	}
	return r.stream.Msg(), nil
}

func (r *receiver) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		req, err := r.next()
		if err != nil {
			return 0, err
		}
		if r.unread = req.GetImage(); len(r.unread) == 0 {
			return 0, io.ErrUnexpectedEOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
