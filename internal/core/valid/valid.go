// Package valid holds the limits on what a request may contain. Each check
// returns one line that names the field and says what would be right.
package valid

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tenure-lease/tenure/internal/core/names"
)

// The limits. They may widen in a later release, but never narrow.
const (
	MaxNameBytes    = 512
	MaxPrefixBytes  = MaxNameBytes + len("#1023")
	MaxLabelBytes   = 256 // holder, request id, note and reason
	MaxValueBytes   = 4 << 10
	MaxRequestBytes = 4 << 20
	MinTTL          = 100 * time.Millisecond
	MaxTTL          = 30 * 24 * time.Hour
	MaxCooldown     = 400 * 24 * time.Hour
	MaxSlots        = 1024
	MaxReaders      = 1024 // of one name
	MaxToken        = 1<<53 - 1
	// MaxRenewMany is the most leases in one renewal.
	MaxRenewMany = 8192
	// JobMemory is how long a job is remembered after it should next have run.
	JobMemory = 400 * 24 * time.Hour
)

// Claim checks all of a self-renewing claim but its timing.
func Claim(name, holder, value string, slots int, cooldown time.Duration) error {
	var both error
	if slots != 0 && cooldown != 0 {
		both = errors.New("slots and cooldown cannot be in one claim: leave one out")
	}
	return cmp.Or(ClaimName(name), Label("holder", holder), Value(value), Slots(slots), Cooldown(cooldown), both)
}

// Shared checks the other terms of a claim that may be shared.
func Shared(shared bool, slots int, cooldown time.Duration) error {
	switch {
	case shared && slots != 0:
		return errors.New("shared and slots cannot be in one claim: leave one out")
	case shared && cooldown != 0:
		return errors.New("shared and cooldown cannot be in one claim: a reader starts no cooldown, so leave one out")
	default:
		return nil
	}
}

// ClaimName checks a name that is to be acquired, which cannot be a slot's.
func ClaimName(name string) error {
	if name == "" {
		return fmt.Errorf("name is empty: give 1 to %d bytes, such as jobs/backup", MaxNameBytes)
	}
	if err := printable("name", name, MaxNameBytes); err != nil {
		return err
	}
	if strings.Contains(name, names.SlotMark) {
		return fmt.Errorf("name %q contains #, which only marks a slot: leave it out, and ask for slots if you want a semaphore", name)
	}
	return nil
}

// Name checks the name of a lease, which may be a slot's.
func Name(name string) error {
	base, suffix, isSlot := strings.Cut(name, names.SlotMark)
	if err := ClaimName(base); err != nil || !isSlot {
		return err
	}
	if i, err := strconv.Atoi(suffix); err != nil || i < 0 || i >= MaxSlots || strconv.Itoa(i) != suffix {
		return fmt.Errorf("name %.600q: # may only be followed by a slot's number, 0 to %d", name, MaxSlots-1)
	}
	return nil
}

// Prefix checks a prefix of names, which may be empty.
func Prefix(prefix string) error {
	return printable("prefix", prefix, MaxPrefixBytes)
}

// After checks the text after which a listing starts, which may be empty.
func After(after string) error { return printable("after", after, MaxPrefixBytes) }

// Label checks a holder, request id, note or reason.
func Label(field, label string) error { return text(field, label, MaxLabelBytes) }

// Value checks a lease's value.
func Value(value string) error { return text("value", value, MaxValueBytes) }

// TTL checks a lease's time to live.
func TTL(ttl time.Duration) error {
	if ttl < MinTTL || ttl > MaxTTL {
		return fmt.Errorf("ttl is %v: give 100ms to 30 days (720h), such as 10s", ttl)
	}
	return nil
}

// Cooldown checks a cooldown, where zero means none.
func Cooldown(d time.Duration) error {
	if d < 0 || d > MaxCooldown {
		return fmt.Errorf("cooldown is %v: give 0 to 400 days (9600h)", d)
	}
	return nil
}

// Slots checks a number of slots, where zero means a plain lease.
func Slots(n int) error {
	if n < 0 || n > MaxSlots {
		return fmt.Errorf("slots is %d: give 1 to %d, or leave it out", n, MaxSlots)
	}
	return nil
}

// Token checks a fencing token.
func Token(token int64) error {
	if token < 1 || token > MaxToken {
		return fmt.Errorf("token is %d: give the number that the grant returned, 1 to 2^53-1", token)
	}
	return nil
}

func text(field, s string, limit int) error {
	if len(s) > limit {
		return fmt.Errorf("%s is %d bytes long: the limit is %d", field, len(s), limit)
	}
	if !utf8.ValidString(s) {
		return fmt.Errorf("%s is not valid UTF-8", field)
	}
	return nil
}

func printable(field, s string, limit int) error {
	if err := text(field, s, limit); err != nil {
		return err
	}
	if strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%s %q contains a control character: leave it out", field, s)
	}
	return nil
}
