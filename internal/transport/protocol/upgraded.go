package protocol

import (
	"encoding/binary"
	"net"
)

// An upgraded connection carries the batch stream with no HTTP/2 under it, which
// would pass each message through several goroutines on either side. The client asks
// with a GET of UpgradePath in HTTP/1.1. After the answer, 101, each side sends its
// messages as gRPC does: a byte of flags, four of length, and the protobuf.
const (
	UpgradePath     = "/tenure.v1.BatchService/Upgrade"
	UpgradeProtocol = "tenure-batches"
	PrefixBytes     = 5
)

// EndsHeader has the connection's two addresses as the client sees them. A node upgrades
// it only if it sees the same. Through a proxy that passed the upgrade on, the client's
// other calls would take HTTP/2 for granted, and might not get through.
const EndsHeader = "Tenure-Ends"

// Ends returns the value of that header.
func Ends(client string, server net.Addr) string { return client + " " + server.String() }

// Flags say what a message is.
type Flags byte

const (
	// Batch is a CallBatch from the client, or a ReplyBatch from the server.
	Batch Flags = 0
	// Last is a Refusal that says why the server ends the stream.
	Last Flags = 2
)

// maxKeptBytes is the largest buffer that a connection keeps after a burst.
const maxKeptBytes = 64 << 10

// Framer encodes messages in a buffer that it reuses.
type Framer struct{ buffer []byte }

// Frame returns a message with its prefix, valid until the next call.
func (f *Framer) Frame(flags Flags, message generated) []byte {
	size := message.SizeVT()
	prefix := binary.BigEndian.AppendUint32(append(f.buffer[:0], byte(flags)), uint32(size))
	framed := Append(prefix, message, size)
	if cap(framed) <= maxKeptBytes {
		f.buffer = framed
	}
	return framed
}
