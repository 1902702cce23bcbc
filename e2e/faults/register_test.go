//go:build linux

package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tenure-lease/tenure/fence"
	"github.com/tenure-lease/tenure/internal/core/names"
	"github.com/tenure-lease/tenure/internal/testing/check"
)

// registers are a counter for each name, behind the real guard. They live in the
// test's process, where no fault reaches them.
type registers struct {
	mu       sync.Mutex
	byName   map[string]*register
	accesses []check.Access
	tally    tally
}

type register struct {
	guard *fence.Guard
	value int64
}

// tally is how far the run has got.
type tally struct {
	// tenures counts, for each range, those that have reached a register.
	tenures        [ranges]int
	writes, stales int
	// busy is the client that read last, and so is probably about to write.
	busy string
}

func (r *registers) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var access check.Access
	if err := json.NewDecoder(req.Body).Decode(&access); err != nil {
		return // Its client was killed.
	}
	_ = json.NewEncoder(w).Encode(r.take(req, access)) // Likewise.
}

func (r *registers) take(req *http.Request, a check.Access) check.Access {
	r.mu.Lock()
	defer r.mu.Unlock()
	reg := r.byName[a.Name]
	if reg == nil {
		reg = &register{guard: fence.New(0, func(int64) error {
			r.tally.tenures[names.Range(a.Name, ranges)]++
			return nil
		})}
		r.byName[a.Name] = reg
	}
	err := reg.guard.Do(req.Context(), a.Token, func() error {
		if a.Write {
			reg.value = a.Value
			r.tally.writes++
		} else {
			a.Value = reg.value
			r.tally.busy, _, _ = strings.Cut(a.Holder, "/")
		}
		return nil
	})
	a.Accepted = err == nil
	if stale := errors.Is(err, fence.ErrStale); stale || a.Accepted {
		r.accesses = append(r.accesses, a)
		if stale && a.Write {
			r.tally.stales++
		}
	}
	return a
}

func (r *registers) progress() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally
}

func (r *registers) history() []check.Access {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.accesses)
}

// visit has no time limit: a write that was given up on could land after its
// holder's next, and no fence orders the writes of one tenure.
func visit(url string, access check.Access) (answer check.Access) {
	body, err := json.Marshal(access)
	must(err)
	res, err := http.Post(url, "application/json", bytes.NewReader(body))
	must(err)
	defer res.Body.Close()
	must(json.NewDecoder(res.Body).Decode(&answer))
	return answer
}
