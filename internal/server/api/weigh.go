package api

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Two bytes of a message can decode to hundreds, so its items are counted first.
const (
	// maxBatchCalls is far more than the Go client puts in one message.
	maxBatchCalls = 1 << 14
	// maxItems bounds the fields of any other message. The largest renewal has half as many.
	maxItems = 4 * valid.MaxRenewMany
	// maxBatchItems is the same for a batch, which could not hold as many real renewals.
	maxBatchItems = valid.MaxRequestBytes / 10

	// What a call and an item take once they are decoded.
	callBytes, itemBytes = 256, 64
)

// The numbers of fields in CallBatch, and in Call.
const (
	callsField, cancelsField              protowire.Number = 1, 2
	idField, renewManyField, releaseField protowire.Number = 1, 3, 4
)

// weight is what a message will take once it is decoded, besides its own bytes.
type weight struct {
	bytes int
	// hasBulk says that a batch has calls other than renewals and releases.
	hasBulk bool
}

// weigh refuses a message with too many items. One that is malformed is left to its decoder.
func weigh(message []byte, isJSON, isBatch bool) (weight, error) {
	items := 0
	switch {
	case isJSON:
		items = countJSON(message)
	case isBatch:
		return weighBatch(message)
	default:
		for range fields(message) {
			if items++; items > maxItems {
				break
			}
		}
	}
	if items > maxItems {
		return weight{}, tooManyItems(maxItems)
	}
	return weight{bytes: items * 2 * itemBytes, hasBulk: true}, nil
}

func tooManyItems(limit int) error {
	return refusal.Newf(refusal.InvalidArgument, "the request has over %d fields and items: send fewer at a time", limit)
}

// countJSON counts the commas that are outside strings.
func countJSON(message []byte) (commas int) {
	quoted := false
	for i := 0; i < len(message) && commas <= maxItems; i++ {
		switch c := message[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case c == ',' && !quoted:
			commas++
		}
	}
	return commas
}

func weighBatch(message []byte) (w weight, _ error) {
	calls, items := 0, 0
	for number, value := range fields(message) {
		switch items++; number {
		case callsField:
			calls++
			for number, request := range fields(value) {
				items++
				w.hasBulk = w.hasBulk || number != idField && number != renewManyField && number != releaseField
				if number == renewManyField {
					for range fields(request) {
						items++
					}
				}
			}
		case cancelsField:
			items += len(value) // Each byte may be an id.
		}
		if calls > maxBatchCalls {
			return w, refusal.Newf(refusal.InvalidArgument, "a batch has over %d calls: that is the limit", maxBatchCalls)
		}
		if items > maxBatchItems {
			return w, tooManyItems(maxBatchItems)
		}
	}
	w.bytes += calls*callBytes + items*itemBytes
	return w, nil
}

// fields yields a protobuf message's fields. The value is nil unless it is of the
// kind that has a length. From a malformed one on, which a lenient decoder might
// get past, it yields as many calls as there could be.
func fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 {
			number, kind, tag := protowire.ConsumeTag(message)
			var value []byte
			n := tag
			if tag >= 0 && kind == protowire.BytesType {
				value, n = protowire.ConsumeBytes(message[tag:])
			} else if tag >= 0 {
				n = protowire.ConsumeFieldValue(number, kind, message[tag:])
			}
			if n < 0 {
				for left := len(message) / 2; left > 0 && yield(callsField, nil); {
					left--
				}
				return
			}
			if !yield(number, value) {
				return
			}
			message = message[tag+n:]
		}
	}
}
