package lease

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/registry"
)

const (
	imageFormat = 1
	// An image is a series of length-prefixed blocks, so that neither side
	// holds all of it in memory. The first block has the registry in it.
	blockBytes    = 64 << 10
	maxBlockBytes = 64 << 20

	recordLease    = 1
	recordCooldown = 2
	recordEnd      = 3
)

// Image is a table frozen at one moment. Any goroutine may read it while the
// table goes on changing.
type Image struct{ state }

// Image freezes the table, in constant time.
func (t *Table) Image() *Image {
	frozen := t.state
	frozen.leases, frozen.cooldowns = t.leases.Clone(), t.cooldowns.Clone()
	return &Image{frozen}
}

// Cooldowns returns the cooldowns that were running, each with Until worked
// out afresh from the time that it had left.
func (s *state) Cooldowns() []Cooldown {
	var all []Cooldown
	now := s.calendar(s.stamp.Time)
	s.cooldowns.Ascend(func(c *Cooldown) bool {
		if c.until > now {
			until := s.stamp.HLC.Add(time.Duration(c.until - now))
			all = append(all, Cooldown{Name: c.Name, Holder: c.Holder, Token: c.Token, Until: until})
		}
		return true
	})
	return all
}

// Origin is what a range starts from, in a new or a restored cluster.
type Origin struct {
	// Registry is for range 0 alone.
	Registry *registry.Registry
	// MinToken is exceeded by every token that will be granted.
	MinToken Token
	// The rest is for a restore. Now is its wall time, from which the
	// cooldowns count, and Tenures is the size of the history put in the store.
	Now       clock.Wall
	HoldOff   time.Duration
	Cooldowns []Cooldown
	Tenures   uint64
}

// NewTable returns a table with no leases.
func NewTable(o Origin) *Table {
	t := newTable()
	if o.Registry != nil {
		t.registry = o.Registry
	}
	t.lastToken, t.holdOff, t.tenures = o.MinToken, Time(o.HoldOff), o.Tenures
	t.stamp = Stamp{HLC: o.Now, Wall: o.Now}
	for _, c := range o.Cooldowns {
		if c.Until > o.Now {
			c.until, c.released = calendar(c.Until.Sub(o.Now)), 0
			t.putCooldown(&c)
		}
	}
	return t
}

// WriteTo encodes the image. Equal tables give equal bytes.
func (im *Image) WriteTo(out io.Writer) (written int64, err error) {
	var w writer
	flush := func(atLeast int) bool {
		if err == nil && len(w) >= atLeast {
			var n int
			n, err = out.Write(append(binary.AppendUvarint(nil, uint64(len(w))), w...))
			written, w = written+int64(n), w[:0]
		}
		return err == nil
	}
	w.number(imageFormat)
	w.stamp(im.stamp)
	w.number(int64(im.lastToken), int64(im.downtime), int64(im.holdOff), int64(im.tenures), int64(im.roster))
	writeJSON(&w, im.registry)
	w.number(int64(len(im.takeovers)))
	for _, at := range im.takeovers {
		w.number(int64(at))
	}
	im.leases.Ascend(func(l *Lease) bool {
		w.number(recordLease, int64(l.Token), int64(l.TTL), int64(l.AcquiredAt), int64(l.began), int64(l.renewed))
		w.text(l.Name(), l.Holder(), l.Value(), l.requestID(), l.owner())
		if l.Revocation == nil {
			w.number(0)
		} else {
			w.number(1)
			w.text(l.Revocation.By, l.Revocation.Reason)
		}
		return flush(blockBytes)
	})
	im.cooldowns.Ascend(func(c *Cooldown) bool {
		w.number(recordCooldown, int64(c.Token), int64(c.Until), int64(c.until), int64(c.released))
		w.text(c.Name, c.Holder)
		return flush(blockBytes)
	})
	w.number(recordEnd)
	flush(0)
	return written, err
}

// ReadTable decodes an image, and consumes nothing after its end.
func ReadTable(in *bufio.Reader) (*Table, error) {
	t := newTable()
	for first := true; ; first = false {
		block, err := readBlock(in)
		if err != nil {
			return nil, fmt.Errorf("snapshot: %w", err)
		}
		r := reader{rest: block}
		if first {
			t.readHeader(&r)
		}
		done := t.readRecords(&r)
		if r.err != nil {
			return nil, fmt.Errorf("snapshot: %w", r.err)
		}
		if done {
			return t, nil
		}
	}
}

func readBlock(in *bufio.Reader) (string, error) {
	size, err := binary.ReadUvarint(in)
	if err == nil && size > maxBlockBytes {
		err = errMalformed
	}
	// The builder grows as bytes arrive, so a false size allocates nothing.
	var block strings.Builder
	if err == nil {
		_, err = io.CopyN(&block, in, int64(size))
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return block.String(), err
}

func (t *Table) readHeader(r *reader) {
	if format := r.count(); r.err == nil && format != imageFormat {
		r.fail(fmt.Errorf("format %d is not known to this version: upgrade this node", format))
	}
	t.stamp = r.stamp()
	t.lastToken, t.downtime, t.holdOff = r.token(), r.time(), r.time()
	t.tenures, t.roster = r.count(), r.count()
	t.registry = readJSON[registry.Registry](r)
	for n := r.count(); n > 0 && r.err == nil; n-- {
		t.takeovers = append(t.takeovers, r.time())
	}
}

func (t *Table) readRecords(r *reader) (done bool) {
	for r.more() {
		switch r.count() {
		case recordLease:
			l := &Lease{Token: r.token(), TTL: r.duration(), AcquiredAt: r.wall(), began: calendar(r.time()), renewed: r.time()}
			l.setText(r.text(), r.text(), r.text(), r.text(), r.text())
			if r.upTo(1) == 1 {
				l.Revocation = &Revocation{By: strings.Clone(r.text()), Reason: strings.Clone(r.text())}
			}
			t.insert(l)
		case recordCooldown:
			c := &Cooldown{Token: r.token(), Until: r.wall(), until: calendar(r.time()), released: calendar(r.time())}
			c.Name, c.Holder = strings.Clone(r.text()), strings.Clone(r.text())
			t.putCooldown(c)
		case recordEnd:
			return true
		default:
			r.fail(errMalformed)
		}
	}
	return false
}
