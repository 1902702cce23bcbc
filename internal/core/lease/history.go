package lease

import (
	"fmt"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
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

var endNames = [...]string{"", "released", "expired", "revoked", "forced", "restored"}

func (e End) String() string { return endNames[e] }

// EndNamed undoes String. It returns zero for a word that is no end's.
func EndNamed(name string) End { return End(max(slices.Index(endNames[:], name), 0)) }

// WorkOutcome is how a holder said that its work went. The values are stored, so they never change.
type WorkOutcome uint8

// The outcomes of work. Zero means that it is not known.
const (
	Succeeded WorkOutcome = 1
	Failed    WorkOutcome = 2
)

var workNames = [...]string{"", "succeeded", "failed"}

func (w WorkOutcome) String() string { return workNames[w] }

// WorkOutcomeNamed undoes String, and reports whether it could.
func WorkOutcomeNamed(name string) (WorkOutcome, bool) {
	i := slices.Index(workNames[:], name)
	return WorkOutcome(max(i, 0)), i >= 0
}

// Tenure is one unbroken holding, as history records it.
type Tenure struct {
	Name, Holder, Value string
	Token               Token
	StartedAt, EndedAt  clock.Wall
	End                 End
	Note                string
	Revocation          Revocation
	Shared              bool
	Work                WorkOutcome
	// ScheduledAt is set on a run of a job.
	ScheduledAt clock.Wall
}

// Tenure describes l as ended at the given time, or with zeros as lasting.
func (l *Lease) Tenure(endedAt clock.Wall, end End, note string) Tenure {
	t := Tenure{
		Name: l.Name(), Holder: l.Holder(), Value: l.Value(), Token: l.Token,
		StartedAt: l.AcquiredAt, EndedAt: endedAt, End: end, Note: note, Shared: l.Shared(), ScheduledAt: l.Extras().ScheduledAt,
	}
	if revocation := l.Revocation(); revocation != nil {
		t.Revocation = *revocation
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

func (x *codec) tenure(t *Tenure) {
	x.text(&t.Name)
	x.text(&t.Holder)
	x.text(&t.Value)
	x.text(&t.Note)
	x.text(&t.Revocation.By)
	x.text(&t.Revocation.Reason)
	x.token(&t.Token)
	x.wall(&t.StartedAt)
	x.wall(&t.EndedAt)
	number(x, &t.End, uint64(EndRestored))
	x.addedFlag(1, version.Second, &t.Shared)
	added(x, 2, version.Second, &t.Work, uint64(Failed))
	added(x, 3, version.Second, &t.ScheduledAt, valid.MaxToken)
	x.endRecord()
}

// Add appends a tenure.
func (c *Chunk) Add(t Tenure) {
	x := codec{out: c.Data}
	x.tenure(&t)
	c.Data = x.out
	c.Count++
	c.EndedAt = max(c.EndedAt, t.EndedAt)
}

// DecodeTenures returns the tenures in a chunk's Data, oldest first.
func DecodeTenures(data []byte) ([]Tenure, error) {
	x := decoder(string(data))
	var all []Tenure
	for x.more() {
		var t Tenure
		x.tenure(&t)
		all = append(all, t)
	}
	if x.err != nil {
		return nil, fmt.Errorf("history: %w", x.err)
	}
	return all, nil
}
