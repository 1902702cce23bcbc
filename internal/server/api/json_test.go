package api

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"pgregory.net/rapid"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func TestJSONIsCompactWhateverItsTextAndProtojsonsSpacing(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("a ,:\"\\\n<\u2028é")))
	rapid.Check(t, func(t *rapid.T) {
		page := &tenurev1.ListResponse{Leases: []*tenurev1.Lease{{Name: text.Draw(t, "name"), Value: text.Draw(t, "value")}, {}}}
		spaced, _ := protojson.MarshalOptions{EmitDefaultValues: true, Indent: " "}.Marshal(page)
		var want bytes.Buffer
		if err := json.Compact(&want, spaced); err != nil {
			t.Fatal(err)
		}
		got, err := jsonCodec("json").MarshalAppend([]byte("a b"), page)
		if err != nil || string(got) != "a b"+want.String() {
			t.Fatalf("got %s, %v: want %s", got, err, &want)
		}
		if got := dropSpaces([]byte(strings.ReplaceAll(string(spaced), "\n", ""))); string(got) != want.String() {
			t.Fatalf("got %s, want %s", got, &want)
		}
	})
}
