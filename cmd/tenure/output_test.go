package main

import (
	"strings"
	"testing"
)

func TestInvisibleCharactersAreSpeltOut(t *testing.T) {
	for text, want := range map[string]string{
		"a\u200bb\ufeff\u00ad\U000e0041": `a\u200bb\ufeff\u00ad\U000e0041`,
		"日本語 👩\u200d💻":                   "日本語 👩\u200d💻",
	} {
		if got := safe(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoFormatOfTheLogSteersATerminal(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		var out strings.Builder
		log, _ := newLogger(&out, format, "info")
		log.Info("started", "job", "a\u009b2J\u202eb")
		if got := out.String(); !strings.Contains(got, `"a\u009b2J\u202eb"`) || strings.Count(got, "\n") != 1 {
			t.Errorf("%s: got %q", format, got)
		}
	}
}
