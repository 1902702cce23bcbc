package redis

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

// Redis keys and values are any bytes, while names and values are text. A byte
// that cannot be stored is written as \xNN, and so is a backslash that could be
// taken for the start of that. All else stays as it is.

const escapeBytes = len(`\xNN`)

var keyLimits = fmt.Sprintf("a lock's key may have %d bytes, and its value %d", valid.MaxNameBytes, valid.MaxValueBytes)

// nameOf returns the name of the lease that a key stands for.
func nameOf(key string) (string, error) {
	name := escape(key, func(r rune) bool { return unicode.IsControl(r) || r == rune(names.SlotMark[0]) })
	if name == "" || len(name) > valid.MaxNameBytes {
		return "", invalid("the key takes %d bytes as a name: give 1 to %d", len(name), valid.MaxNameBytes)
	}
	return name, nil
}

func escapeValue(value string) string { return escape(value, func(rune) bool { return false }) }

func escape(s string, forbidden func(rune) bool) string {
	var escaped strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		_, looksEscaped := escapedByte(s[i:])
		if looksEscaped || r == utf8.RuneError && size == 1 || forbidden(r) {
			escaped.WriteString(s[copied:i])
			for _, b := range []byte(s[i : i+size]) {
				fmt.Fprintf(&escaped, `\x%02x`, b)
			}
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return escaped.String() + s[copied:]
}

func unescape(s string) string {
	if !strings.Contains(s, `\x`) {
		return s
	}
	var plain []byte
	for s != "" {
		if b, ok := escapedByte(s); ok {
			plain, s = append(plain, b), s[escapeBytes:]
		} else {
			plain, s = append(plain, s[0]), s[1:]
		}
	}
	return string(plain)
}

// escapedByte returns the byte whose escape s begins with, if it does.
func escapedByte(s string) (byte, bool) {
	if len(s) < escapeBytes || !strings.HasPrefix(s, `\x`) {
		return 0, false
	}
	decoded, err := hex.DecodeString(s[2:escapeBytes])
	if err != nil {
		return 0, false
	}
	return decoded[0], true
}
