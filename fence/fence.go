// Package fence makes a resource refuse an old holder of a lease once it has
// seen a newer one, however long the old holder was paused.
//
// A [Guard] fences a resource that your own process serves; [Guard.Middleware]
// and [Transport] carry that over HTTP. The packages below this one fence
// PostgreSQL and Redis. None of them calls Tenure: they only compare tokens.
package fence

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Every fence reports these, wrapped. Match them with [errors.Is].
var (
	// ErrStale means that the resource has seen a greater token, and that the
	// refused call changed nothing. The lease is lost: stop, and do not retry.
	ErrStale = errors.New("fence: stale token")

	// ErrInvalid means that a lease name, token or client could never be right.
	ErrInvalid = errors.New("fence: invalid argument")
)

// maxToken bounds the tokens that Tenure grants. A greater number is a mistake,
// and as a mark it would shut every real token out.
const maxToken = 1 << 53

func checkToken(token int64) error {
	if token < 1 || token > maxToken {
		return fmt.Errorf("%w: token %d is not from 1 to 2^53", ErrInvalid, token)
	}
	return nil
}

func parseToken(text string) (int64, error) {
	token, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || checkToken(token) != nil {
		return 0, fmt.Errorf("%.40q is not a whole number from 1 to 2^53", text)
	}
	return token, nil
}
