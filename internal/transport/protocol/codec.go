package protocol

import (
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
)

// BatchCodec encodes batches of calls and answers with generated code, in place
// of reflection. The bytes are the same. It does not check that text is UTF-8,
// which the server does for each field.
func BatchCodec() connect.Option { return connect.WithCodec(batchCodec{}) }

type batchCodec struct{}

type generated interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

func (batchCodec) Name() string { return "proto" }

func (c batchCodec) Marshal(message any) ([]byte, error) { return c.MarshalAppend(nil, message) }

func (batchCodec) MarshalAppend(data []byte, message any) ([]byte, error) {
	m, ok := message.(generated)
	if !ok { // gRPC sends an error's status through the same codec.
		return proto.MarshalOptions{}.MarshalAppend(data, message.(proto.Message))
	}
	return Append(data, m, m.SizeVT()), nil
}

// Append encodes a message after data. It takes the message's SizeVT, which is
// dear, and which most callers have needed for a prefix.
func Append(data []byte, message generated, size int) []byte {
	data = slices.Grow(data, size)[:len(data)+size]
	_, _ = message.MarshalToSizedBufferVT(data) // It fills the end, and cannot fail.
	return data
}

func (batchCodec) Unmarshal(data []byte, message any) error {
	if m, ok := message.(generated); ok {
		return m.UnmarshalVT(data)
	}
	return proto.Unmarshal(data, message.(proto.Message))
}
