//go:build linux

package conformance

import "time"

// millis is a duration as the drivers' protocol has it.
type millis float64

func ms(d time.Duration) millis { return millis(d) / millis(time.Millisecond) }

func (m millis) duration() time.Duration { return time.Duration(m * millis(time.Millisecond)) }

// A command is one line of a driver's input.
type command struct {
	ID       int     `json:"id"`
	Op       string  `json:"op"`
	Name     string  `json:"name,omitempty"`
	Prefix   string  `json:"prefix,omitempty"`
	TTL      millis  `json:"ttlMs,omitempty"`
	Holder   string  `json:"holder,omitempty"`
	Value    *string `json:"value,omitempty"`
	Slots    int     `json:"slots,omitempty"`
	Shared   bool    `json:"shared,omitempty"`
	Priority int32   `json:"priority,omitempty"`
	Cooldown millis  `json:"cooldownMs,omitempty"`
	Schedule string  `json:"schedule,omitempty"`
	Wait     *millis `json:"waitMs,omitempty"`
	Failed   bool    `json:"failed,omitempty"`
}

// An event is one line of a driver's output.
type event struct {
	ID             int      `json:"id,omitempty"`
	Event          string   `json:"event"`
	Name           string   `json:"name,omitempty"`
	Token          int64    `json:"token,omitempty"`
	Holder         string   `json:"holder,omitempty"`
	Value          string   `json:"value,omitempty"`
	Names          []string `json:"names,omitempty"`
	Kind           string   `json:"kind,omitempty"`
	Remaining      millis   `json:"remainingMs,omitempty"`
	Lost           bool     `json:"lost,omitempty"`
	YieldRequested bool     `json:"yieldRequested,omitempty"`
	Error          string   `json:"error,omitempty"`
	Message        string   `json:"message,omitempty"`

	// at is when the suite read it.
	at time.Time
}
