package peer

import (
	"bufio"
	"bytes"
	"errors"
	"reflect"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/core/replica"
)

// fill gives each plain field its own value, so that one which the codec
// forgets or mixes up shows, even if it is added later.
func fill(v reflect.Value, next *int64) {
	*next++
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), next)
		}
	case v.CanInt():
		v.SetInt(*next)
	case v.CanUint():
		v.SetUint(uint64(*next))
	case v.Kind() == reflect.String:
		v.SetString(string(rune('a' + *next)))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	}
}

func fullEnvelope() *node.Envelope {
	e := &node.Envelope{Report: new(node.Report), Messages: make([]replica.Message, 1)}
	var next int64
	for _, part := range []any{e, e.Report, &e.Messages[0]} {
		fill(reflect.ValueOf(part).Elem(), &next)
	}
	e.Messages[0].Raft = &raftpb.Message{Type: raftpb.MsgApp.Enum(), Term: new(uint64(7)), Entries: []*raftpb.Entry{{Data: []byte("entry")}}}
	return e
}

func marshal(t testing.TB, e *node.Envelope) []byte {
	t.Helper()
	var b bytes.Buffer
	wire, err := encode(e)
	if err == nil {
		b.Write(appendEnvelope(nil, wire))
	}
	if err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func unmarshal(data []byte) (*node.Envelope, error) {
	return readEnvelope(bufio.NewReader(bytes.NewReader(data)))
}

func TestEveryFieldCrossesTheWire(t *testing.T) {
	sent := fullEnvelope()
	got, err := unmarshal(marshal(t, sent))
	if err != nil || !proto.Equal(got.Messages[0].Raft, sent.Messages[0].Raft) {
		t.Fatalf("got %+v, %v", got, err)
	}
	got.Messages[0].Raft = sent.Messages[0].Raft
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v with %+v\nwant %+v with %+v", got, got.Report, sent, sent.Report)
	}
}

func TestBadBytesAreMalformedAndACutConnectionIsNot(t *testing.T) {
	whole := marshal(t, fullEnvelope())
	for name, c := range map[string]struct {
		data      []byte
		malformed bool
	}{
		"no protobuf":       {[]byte{2, 0xff, 0xff}, true},
		"too large":         {[]byte{0xff, 0xff, 0xff, 0x7f}, true},
		"endless size":      {bytes.Repeat([]byte{0xff}, 11), true},
		"bad Raft message":  {[]byte{5, 0x32, 3, 0x12, 1, 0xff}, true},
		"cut in the middle": {whole[:len(whole)/2], false},
		"cut between two":   {nil, false},
	} {
		if _, err := unmarshal(c.data); err == nil || errors.Is(err, errMalformed) != c.malformed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add(marshal(f, fullEnvelope()))
	f.Add(marshal(f, &node.Envelope{}))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := unmarshal(data)
		if err != nil {
			return
		}
		for _, m := range e.Messages {
			if m.Raft == nil {
				t.Fatal("a message has no Raft message")
			}
		}
		once := marshal(t, e)
		again, err := unmarshal(once)
		if err != nil || !bytes.Equal(marshal(t, again), once) {
			t.Fatalf("an accepted envelope does not survive the wire: %v", err)
		}
	})
}
