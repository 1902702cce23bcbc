// Package access decides who a caller is, from the access key that it presents,
// and what it may do.
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/valid"
)

const (
	// minSecretBytes is what lets a fast hash do: nobody guesses a random secret so long.
	minSecretBytes = 16
	maxSecretBytes = 512
	// maxPrefixes bounds the reads that one List or Watch turns into.
	maxPrefixes = 16
	// firstKeyName is the name under which a server's first key is recorded.
	firstKeyName = "admin"
)

var keyName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@/-]{0,63}$`)

// Hash returns what is kept of a secret. No secret gives no hash.
func Hash(secret string) string {
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// CheckSecret checks a secret that an operator has chosen. Its error does not repeat it.
func CheckSecret(secret string) error {
	if len(secret) < minSecretBytes || len(secret) > maxSecretBytes {
		return fmt.Errorf("the key is %d bytes long: give %d to %d, such as the output of `openssl rand -hex 32`", len(secret), minSecretBytes, maxSecretBytes)
	}
	if strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the key is not one word of printable ASCII: give the key alone")
	}
	return nil
}

// SecretPrefix begins every secret that a cluster makes.
const SecretPrefix = "tenure_"

// NewSecret returns a random secret.
func NewSecret() string { return SecretPrefix + rand.Text() }

// NewKey makes a key with a random secret, or says what is wrong with its terms.
func NewKey(name string, role registry.Role, prefixes []string) (key registry.Key, secret string, err error) {
	switch {
	case !keyName.MatchString(name):
		return key, "", fmt.Errorf("name is %.70q: give 1 to 64 letters, digits and . _ @ / -, starting with a letter or digit", name)
	case rank(role) == 0:
		return key, "", fmt.Errorf("role is %.20q: give read, hold or admin", role)
	case len(prefixes) > maxPrefixes:
		return key, "", fmt.Errorf("there are %d prefixes: the limit is %d", len(prefixes), maxPrefixes)
	}
	for _, prefix := range prefixes {
		if err := valid.Prefix(prefix); err != nil {
			return key, "", err
		}
		if prefix == "" || strings.Contains(prefix, names.SlotMark) {
			return key, "", fmt.Errorf("prefixes has %q: give the start of a name, without #, or no prefixes for every name", prefix)
		}
	}
	secret = NewSecret()
	key = registry.Key{Name: name, Hash: Hash(secret), Role: role, Prefixes: disjoint(prefixes), CreatedAt: clock.WallOf(time.Now())}
	return key, secret, nil
}

// disjoint sorts prefixes, and drops those that another covers.
func disjoint(prefixes []string) (kept []string) {
	for _, prefix := range slices.Sorted(slices.Values(prefixes)) {
		if len(kept) == 0 || !strings.HasPrefix(prefix, kept[len(kept)-1]) {
			kept = append(kept, prefix)
		}
	}
	return kept
}

func rank(role registry.Role) int {
	switch role {
	case registry.Read:
		return 1
	case registry.Hold:
		return 2
	case registry.Admin:
		return 3
	default:
		return 0
	}
}
