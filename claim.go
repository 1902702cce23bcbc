package tenure

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Claim says which lease is wanted, and on what terms.
type Claim struct {
	// Name is 1 to 512 bytes of UTF-8, with no control characters and no "#".
	Name string
	// TTL is how long the lease outlives its last renewal: 100 ms to 30 days.
	TTL time.Duration
	// Holder is a label for people, never an identity. The default is host:pid.
	Holder string
	// Value is up to 4 KiB of text that readers see, such as an address.
	Value string
	// Slots, if set, asks for the first free lease of Name#0 to Name#(Slots-1).
	Slots int
	// Cooldown, if set, has a successful tenure keep everyone from the name
	// until this long after the tenure began. It cannot go with Slots.
	Cooldown time.Duration
	// Grace is the time that work needs in order to stop: if renewals fail, the
	// lease's context ends this long before the safe deadline. The default is
	// 0.2 TTL. With the guard band it may come to 0.8 TTL at most.
	Grace time.Duration
	// OnWait, if set, hears of the lease in the way as soon as the claim has to
	// wait, and again when it finds another there. It is called on the waiting
	// goroutine, and should return promptly.
	OnWait func(held Info)
}

// check covers all but the claim's timing.
func (c *Claim) check() error {
	return invalid(valid.Claim(c.Name, c.Holder, c.Value, c.Slots, c.Cooldown))
}
