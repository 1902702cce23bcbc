package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
)

// steers reports whether r could move a terminal's cursor, or reorder the text around it.
func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// hides reports whether r would make two texts look the same. Joiners are spared, since emoji and some scripts need them.
func hides(r rune) bool { return unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r) }

// safe spells out whatever in s a terminal would act on or hide, rather than show.
func safe(s string) string {
	return escapeEach(s, func(r rune) bool { return steers(r) || hides(r) }, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escapeEach(s string, needs func(rune) bool, escape func(rune) string) string {
	var b strings.Builder
	for _, r := range s {
		if needs(r) {
			b.WriteString(escape(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// notef prints one line for a person on stderr.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), "tenure:", safe(fmt.Sprintf(format, args...)))
}

// printJSON prints v as one line of JSON.
func printJSON(w io.Writer, v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = jsonLines{w}.Write(line)
	return err
}

// jsonLines takes one JSON value in each write. JSON lets the C1 and bidirectional
// controls through, and terminals act on those too.
type jsonLines struct{ to io.Writer }

func (j jsonLines) Write(line []byte) (int, error) {
	_, err := fmt.Fprintln(j.to, escapeEach(strings.TrimSuffix(string(line), "\n"), steers, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
	return len(line), err
}

// printTable prints rows in aligned columns. An empty cell shows as a dash.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(safe(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func roughly(d *durationpb.Duration) string {
	if d == nil {
		return ""
	}
	return humantime.Roughly(d.AsDuration())
}

func localTime(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(humantime.Layout)
}

// withoutUnused drops those of the named columns that are empty in every row below the heading.
func withoutUnused(rows [][]string, optional ...string) [][]string {
	for _, heading := range optional {
		column := slices.Index(rows[0], heading)
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			for i := range rows {
				rows[i] = slices.Delete(rows[i], column, column+1)
			}
		}
	}
	return rows
}

// terms words what sets a claim apart from a plain one, and is empty if nothing does.
func terms(shared bool, priority int32) string {
	var words []string
	if shared {
		words = append(words, "shared")
	}
	if priority != 0 {
		words = append(words, fmt.Sprintf("priority %d", priority))
	}
	return strings.Join(words, ", ")
}

// printTables prints tables with a blank line between them.
func printTables(w io.Writer, tables ...[][]string) error {
	var rows [][]string
	for i, table := range tables {
		if i > 0 {
			rows = append(rows, nil)
		}
		rows = append(rows, table...)
	}
	return printTable(w, rows)
}
