package valid

import (
	"strings"
	"testing"
	"time"
)

func TestLimitsAreExactAndErrorsNameTheField(t *testing.T) {
	long := func(n int) string { return strings.Repeat("x", n) }
	for i, err := range []error{
		ClaimName(long(512)), ClaimName(" spaced 名前 "), Name(long(512) + "#1023"), Name("x#0"), Prefix(""), Prefix("x#"),
		TTL(100 * time.Millisecond), TTL(720 * time.Hour), Cooldown(0), Cooldown(9600 * time.Hour),
		Slots(0), Slots(1024), Token(1), Token(1<<53 - 1), Value(long(4096)), Label("note", long(256)),
	} {
		if err != nil {
			t.Errorf("case %d: %v", i, err)
		}
	}
	for field, errs := range map[string][]error{
		"name": {
			ClaimName(""), ClaimName(long(513)), ClaimName("x#0"), ClaimName("a\n"), ClaimName("\u009b"), ClaimName("\xff"),
			Name("#1"), Name("x#"), Name("x#01"), Name("x#-1"), Name("x#+1"), Name("x#1024"), Name("x#1#2"),
		},
		"prefix":   {Prefix("\x00"), Prefix(long(600))},
		"ttl":      {TTL(0), TTL(99 * time.Millisecond), TTL(720*time.Hour + 1)},
		"cooldown": {Cooldown(-1), Cooldown(9600*time.Hour + 1)},
		"slots":    {Slots(-1), Slots(1025)},
		"token":    {Token(0), Token(1 << 53)},
		"value":    {Value(long(4097)), Value("\xff")},
		"note":     {Label("note", long(257))},
	} {
		for i, err := range errs {
			if err == nil || !strings.HasPrefix(err.Error(), field+" ") || strings.Contains(err.Error(), "\n") {
				t.Errorf("%s, case %d: %v", field, i, err)
			}
		}
	}
}
