package feed

import (
	"sync/atomic"

	"github.com/tenure-lease/tenure/internal/core/replica"
)

// Change is one that all of a node's watchers share.
type Change struct {
	replica.Change
	encoded [Encodings]atomic.Pointer[[]byte]
}

// Encoding numbers a form in which adapters send changes, below Encodings.
type Encoding int

// Encodings is how many there can be.
const Encodings = 2

// Encoded returns the change in one form, which only the first caller has to make.
func (c *Change) Encoded(form Encoding, encode func() []byte) []byte {
	if data := c.encoded[form].Load(); data != nil {
		return *data
	}
	data := encode()
	c.encoded[form].Store(&data)
	return data
}

// footprint is about how much memory the change takes, with its lease and every encoding.
func (c *Change) footprint() int {
	const fixed = 512
	return fixed + (1+Encodings)*c.Lease.Size()
}
