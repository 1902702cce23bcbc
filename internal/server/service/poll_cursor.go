package service

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/tenure-lease/tenure/internal/core/lease"
	"github.com/tenure-lease/tenure/internal/core/replica"
	"github.com/tenure-lease/tenure/internal/server/feed"
	"github.com/tenure-lease/tenure/internal/server/refusal"
)

var errCursor = refusal.Newf(refusal.InvalidArgument, "cursor is not one that Poll returned for this name or prefix: give the last reply's, or leave it out")

// cursorFormat changes with the cursor's layout, so that a node which does not
// know it starts the watcher again.
const cursorFormat = 1

// savedWatcher is what a cursor holds. It grants nothing: every read that is
// made from it is checked against the caller's key afresh.
type savedWatcher struct {
	// Subject is a checksum of the name or prefix, and Scope one of all else that
	// its places depend on.
	Subject uint32      `json:"s"`
	Scope   uint32      `json:"c"`
	Listed  int         `json:"l,omitempty"`
	After   string      `json:"a,omitempty"`
	Feeds   []savedFeed `json:"f"`
}

type savedFeed struct {
	Term  uint64      `json:"t,omitempty"`
	Seq   uint64      `json:"q,omitempty"`
	Pages []savedPage `json:"p,omitempty"`
}

type savedPage struct {
	After string `json:"a,omitempty"`
	Seq   uint64 `json:"q,omitempty"`
}

func checksum(s Subject) uint32 { return crc32.ChecksumIEEE([]byte(s.Name + "\x00" + s.Prefix)) }

// scope differs after a restore, or if the caller's key has other prefixes.
func (w *watcher) scope() uint32 {
	text := fmt.Appendf(nil, "%d %s", cursorFormat, w.service.View().Cluster)
	for _, f := range w.places {
		text = fmt.Appendf(text, " %d %q", f.rangeID, f.prefix)
	}
	return crc32.ChecksumIEEE(text)
}

// cursor returns text from which resume makes the same watcher, on any node.
func (w *watcher) cursor(subject Subject) string {
	saved := savedWatcher{Subject: checksum(subject), Scope: w.scope(), Listed: w.listed, After: w.after}
	for _, f := range w.places {
		s := savedFeed{Term: f.cursor.Term, Seq: f.cursor.Seq}
		for _, p := range f.pages {
			s.Pages = append(s.Pages, savedPage{p.after, p.seq})
		}
		saved.Feeds = append(saved.Feeds, s)
	}
	data, _ := json.Marshal(saved) // It holds only strings and numbers.
	return base64.RawURLEncoding.EncodeToString(data)
}

// resume puts a new watcher where a cursor left off.
func (w *watcher) resume(subject Subject, cursor string) error {
	if cursor = strings.TrimSpace(cursor); cursor == "" {
		return nil
	}
	var saved savedWatcher
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	switch {
	case err != nil || json.Unmarshal(data, &saved) != nil || saved.Feeds == nil || saved.Subject != checksum(subject):
		return errCursor
	case saved.Scope != w.scope():
		return feed.ErrMissed
	case len(saved.Feeds) != len(w.places) || saved.Listed < 0 || saved.Listed > len(w.places) || saved.After != "" && !lease.IsPosition(saved.After):
		return errCursor
	}
	w.listed, w.after = saved.Listed, saved.After
	for i, s := range saved.Feeds {
		f := &w.places[i]
		f.cursor = replica.Cursor{Term: s.Term, Seq: s.Seq}
		for _, p := range s.Pages {
			f.pages = append(f.pages, page{p.After, p.Seq})
		}
	}
	return nil
}
