package lease

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Entries, images and history are sequences of varints and length-prefixed
// strings. Protobuf would cost an allocation for each field of each command on
// every replica; this costs one for a whole entry.

// maxTime (146 years) keeps sums of decoded times from overflowing.
const maxTime = 1 << 62

// maxText fits the longest value, and keeps a lease's offsets within 16 bits.
const maxText = 8 << 10

var errMalformed = errors.New("malformed data")

type writer []byte

func (w *writer) number(numbers ...int64) {
	for _, n := range numbers {
		*w = binary.AppendUvarint(*w, uint64(n))
	}
}

func (w *writer) text(texts ...string) {
	for _, s := range texts {
		w.number(int64(len(s)))
		*w = append(*w, s...)
	}
}

func (w *writer) stamp(s Stamp) {
	w.number(int64(s.Time), int64(s.HLC), int64(s.Wall), int64(s.Latest))
}

func writeJSON[T any](w *writer, v *T) {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic("lease: " + err.Error()) // Only plain structs come here.
	}
	w.text(string(encoded))
}

// reader returns zeros after its first error. Its strings share memory with rest.
type reader struct {
	rest string
	err  error
}

func (r *reader) more() bool { return r.err == nil && r.rest != "" }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = ""
}

func (r *reader) upTo(limit int64) int64 {
	var head [binary.MaxVarintLen64]byte
	n, size := binary.Uvarint(head[:copy(head[:], r.rest)])
	if size <= 0 || n > uint64(limit) {
		r.fail(errMalformed)
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

func (r *reader) token() Token            { return Token(r.upTo(valid.MaxToken)) }
func (r *reader) wall() clock.Wall        { return clock.Wall(r.upTo(valid.MaxToken)) }
func (r *reader) time() Time              { return Time(r.upTo(maxTime)) }
func (r *reader) duration() time.Duration { return time.Duration(r.upTo(maxTime / 2)) }
func (r *reader) count() uint64           { return uint64(r.upTo(maxTime)) }
func (r *reader) text() string            { return r.textUpTo(maxText) }

func (r *reader) textUpTo(limit int) string {
	n := int(r.upTo(int64(limit)))
	if n > len(r.rest) {
		r.fail(errMalformed)
		return ""
	}
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

func (r *reader) stamp() Stamp {
	return Stamp{Time: r.time(), HLC: r.wall(), Wall: r.wall(), Latest: r.wall()}
}

func readJSON[T any](r *reader) *T {
	v := new(T)
	decoder := json.NewDecoder(strings.NewReader(r.textUpTo(len(r.rest))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		r.fail(err)
	}
	return v
}
