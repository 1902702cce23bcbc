package lease

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// Entries, images and history are records of varints and length-prefixed
// strings. Protobuf would cost an allocation for each field of each command on
// every replica; this costs one for a whole entry.
//
// A record is its original fields, by position, and then those that were added
// later: each as addedMark, its tag and its value, in order of tag. No record
// begins with addedMark. An added field is left out while it is zero, so a
// record that uses nothing new has the bytes that it always had.

const (
	addedMark = 0
	// maxTime (146 years) keeps sums of decoded times from overflowing.
	maxTime = 1 << 62
	// maxText fits the longest value, and keeps a lease's offsets within 16 bits.
	maxText = 8 << 10
)

var errMalformed = errors.New("malformed data")

// tag numbers an added field within its kind of record, from 1. It is stored,
// so it never changes.
type tag uint8

// A codec goes through a record's fields, and writes or reads each. One
// description of a record thus serves both ways.
type codec struct {
	reading bool
	// addedOnly passes over the original fields.
	addedOnly bool
	out       []byte
	// in is what is left to read. The strings that are read share its memory.
	in string
	// needs is the version of the newest added field that has been met.
	needs version.Number
	// err is the first fault in what was read. Only zeros are read after it.
	err error
}

func decoder(data string) codec { return codec{reading: true, in: data} }

func (x *codec) more() bool { return x.err == nil && x.in != "" }

func (x *codec) fail(err error) {
	if x.err == nil {
		x.err = err
	}
	x.in = ""
}

func (x *codec) put(n uint64) { x.out = binary.AppendUvarint(x.out, n) }

func (x *codec) putText(s string) {
	x.put(uint64(len(s)))
	x.out = append(x.out, s...)
}

func (x *codec) get(limit uint64) uint64 {
	var n uint64
	var size int
	if x.in != "" && x.in[0] < 0x80 { // Most are lengths and zeros.
		n, size = uint64(x.in[0]), 1
	} else {
		n, size = binary.Uvarint([]byte(x.in[:min(len(x.in), binary.MaxVarintLen64)]))
	}
	if size <= 0 || n > limit {
		x.fail(errMalformed)
		return 0
	}
	x.in = x.in[size:]
	return n
}

func (x *codec) getText(limit int) string {
	n := int(x.get(uint64(limit)))
	if n > len(x.in) {
		x.fail(errMalformed)
		return ""
	}
	s := x.in[:n]
	x.in = x.in[n:]
	return s
}

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// number is an original field, of at most limit.
func number[T integer](x *codec, field *T, limit uint64) {
	switch {
	case x.addedOnly:
	case x.reading:
		*field = T(x.get(limit))
	default:
		x.put(uint64(*field))
	}
}

func (x *codec) token(t *Token)            { number(x, t, valid.MaxToken) }
func (x *codec) wall(w *clock.Wall)        { number(x, w, valid.MaxToken) }
func (x *codec) time(t *Time)              { number(x, t, maxTime) }
func (x *codec) duration(d *time.Duration) { number(x, d, maxTime/2) }
func (x *codec) count(n *uint64)           { number(x, n, maxTime) }

func (x *codec) text(s *string) {
	switch {
	case x.addedOnly:
	case x.reading:
		*s = x.getText(maxText)
	default:
		x.putText(*s)
	}
}

// keptText is text that outlives what it was read from.
func (x *codec) keptText(s *string) {
	if x.text(s); x.reading {
		*s = strings.Clone(*s)
	}
}

func (x *codec) stamp(s *Stamp) {
	x.time(&s.Time)
	x.wall(&s.HLC)
	x.wall(&s.Wall)
	x.wall(&s.Latest)
}

// asJSON is an original field that is rare and has many parts.
func asJSON[T any](x *codec, field **T) {
	switch {
	case x.addedOnly:
	case x.reading:
		*field = new(T)
		decoder := json.NewDecoder(strings.NewReader(x.getText(len(x.in))))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(*field); err != nil {
			x.fail(err)
		}
	default:
		encoded, err := json.Marshal(*field)
		if err != nil {
			panic("lease: " + err.Error()) // Only plain structs come here.
		}
		x.putText(string(encoded))
	}
}

// added is a field that came with version since.
func added[T integer](x *codec, t tag, since version.Number, field *T, limit uint64) {
	switch {
	case !x.reading && *field != 0:
		x.out = append(x.out, addedMark, byte(t))
		x.put(uint64(*field))
	case x.reading && len(x.in) >= 2 && x.in[0] == addedMark && x.in[1] == byte(t):
		x.in = x.in[2:]
		*field = T(x.get(limit))
	default:
		return
	}
	x.needs = max(x.needs, since)
}

// addedSigned is stored as its 32 bits.
func addedSigned[T ~int32](x *codec, t tag, since version.Number, field *T) {
	bits := uint32(*field)
	if added(x, t, since, &bits, math.MaxUint32); x.reading {
		*field = T(bits)
	}
}

func (x *codec) addedFlag(t tag, since version.Number, field *bool) {
	var bit uint8
	if *field {
		bit = 1
	}
	if added(x, t, since, &bit, 1); x.reading {
		*field = bit == 1
	}
}

// addedText has its length as its value, and its bytes after that.
func (x *codec) addedText(t tag, since version.Number, field *string) {
	size := len(*field)
	if x.reading {
		size = 0
	}
	switch added(x, t, since, &size, maxText); {
	case !x.reading:
		x.out = append(x.out, *field...)
	case size > len(x.in):
		x.fail(errMalformed)
	default:
		*field, x.in = x.in[:size], x.in[size:]
	}
}

// endRecord refuses an added field that the record's description did not take.
// Skipping it would let replicas differ.
func (x *codec) endRecord() {
	if len(x.in) >= 2 && x.in[0] == addedMark {
		x.fail(fmt.Errorf("a record has field %d, which this version does not know: upgrade this node", x.in[1]))
	}
}
