package lease

import (
	"fmt"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// End is why a tenure ended. The values are stored, so they never change.
type End uint8

// The ends. Zero means that the tenure lasts.
const (
	EndReleased End = 1
	EndExpired  End = 2
	EndRevoked  End = 3 // revoked, and then released or expired
	EndForced   End = 4
	EndRestored End = 5
)

func (e End) String() string {
	return [...]string{"", "released", "expired", "revoked", "forced", "restored"}[e]
}

// Tenure is one unbroken holding, as history records it.
type Tenure struct {
	Name, Holder, Value string
	Token               Token
	StartedAt, EndedAt  clock.Wall
	End                 End
	Note                string
	Revocation          Revocation
}

// Tenure describes l as ended at the given time, or with zeros as lasting.
func (l *Lease) Tenure(endedAt clock.Wall, end End, note string) Tenure {
	t := Tenure{
		Name: l.Name(), Holder: l.Holder(), Value: l.Value(), Token: l.Token,
		StartedAt: l.AcquiredAt, EndedAt: endedAt, End: end, Note: note,
	}
	if l.Revocation != nil {
		t.Revocation = *l.Revocation
	}
	return t
}

// Chunk is a run of ended tenures in their stored form. A range numbers its
// tenures from zero in the order in which they end, and each log entry yields
// one chunk, so every replica makes the same chunks.
type Chunk struct {
	First uint64 // the number of its first tenure
	Count int
	// EndedAt is the latest end in it.
	EndedAt clock.Wall
	// Data holds each name as its plain bytes, so a search can skip a chunk
	// that does not contain them.
	Data []byte
}

// Add appends a tenure.
func (c *Chunk) Add(t Tenure) {
	w := writer(c.Data)
	w.text(t.Name, t.Holder, t.Value, t.Note, t.Revocation.By, t.Revocation.Reason)
	w.number(int64(t.Token), int64(t.StartedAt), int64(t.EndedAt), int64(t.End))
	c.Data = w
	c.Count++
	c.EndedAt = max(c.EndedAt, t.EndedAt)
}

// DecodeTenures returns the tenures in a chunk's Data, oldest first.
func DecodeTenures(data []byte) ([]Tenure, error) {
	r := reader{rest: string(data)}
	var all []Tenure
	for r.more() {
		t := Tenure{Name: r.text(), Holder: r.text(), Value: r.text(), Note: r.text()}
		t.Revocation = Revocation{By: r.text(), Reason: r.text()}
		t.Token, t.StartedAt, t.EndedAt = r.token(), r.wall(), r.wall()
		t.End = End(r.upTo(int64(EndRestored)))
		all = append(all, t)
	}
	if r.err != nil {
		return nil, fmt.Errorf("history: %w", r.err)
	}
	return all, nil
}
