package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func TestManualIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	want := manual(newRoot())
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is out of date (read error: %v); run: go test ./cmd/tenure -run TestManual -update", path, err)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range documented(newRoot()) {
		if cmd.Example == "" {
			t.Errorf("%s has none", cmd.CommandPath())
		}
	}
}

// documented returns the commands that do something, in the order of the help.
func documented(parent *cobra.Command) []*cobra.Command {
	var found []*cobra.Command
	for _, g := range []group{groupLeases, groupServers, groupOperate, ""} {
		for _, cmd := range parent.Commands() {
			switch {
			case cmd.GroupID != string(g) || cmd.Hidden:
			case cmd.HasSubCommands() && cmd.Name() != "completion":
				found = append(found, documented(cmd)...)
			default:
				found = append(found, cmd)
			}
		}
	}
	return found
}

func manual(root *cobra.Command) string {
	var b strings.Builder
	b.WriteString("# Commands\n\n<!-- Generated from the commands' help: go test ./cmd/tenure -run TestManual -update -->\n\n")
	b.WriteString("| Command | Purpose |\n|---|---|\n")
	for _, cmd := range documented(root) {
		path := cmd.CommandPath()
		fmt.Fprintf(&b, "| [`%s`](#%s) | %s |\n", strings.TrimPrefix(path, "tenure "), strings.ReplaceAll(path, " ", "-"), cmd.Short)
	}
	b.WriteString("\nResults go to stdout, and everything else to stderr. Durations need a unit: `500ms`, `10s`, `1h30m`, `30d`.\n")
	b.WriteString("Where a command shows a server's reply, `--json` prints it on one line as the wire has it, empty fields included.\n\n")
	fmt.Fprintf(&b, "```text\n%s\n```\n", exitStatusHelp)

	b.WriteString("\n## Client flags\n\nA command that calls a server takes these. If no server answers, it says so at once and gives up after 10 s.\n")
	client := &cobra.Command{}
	addClientFlags(client)
	writeFlags(&b, client, true)

	for _, cmd := range documented(root) {
		fmt.Fprintf(&b, "\n## %s\n\n`%s`\n\n", cmd.CommandPath(), strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
			if strings.Contains(paragraph, "  ") { // It is laid out in columns.
				paragraph = "```text\n" + paragraph + "\n```"
			} else {
				paragraph = markdown.Replace(paragraph)
			}
			b.WriteString(paragraph + "\n\n")
		}
		fmt.Fprintf(&b, "```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		writeFlags(&b, cmd, false)
		if f := cmd.Flags().Lookup("endpoints"); f != nil && isClientFlag(f) {
			b.WriteString("\nIt takes the [client flags](#client-flags).\n")
		}
	}
	return b.String()
}

var markdown = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`)

func isClientFlag(f *pflag.Flag) bool {
	_, ok := f.Annotations[clientFlag]
	return ok
}

func writeFlags(b *strings.Builder, cmd *cobra.Command, client bool) {
	heading := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || isClientFlag(f) != client {
			return
		}
		kind, usage := pflag.UnquoteUsage(f)
		byDefault := ""
		if d := f.DefValue; d != "" && d != "0" && d != "false" && d != "[]" {
			byDefault = "`" + d + "`"
		}
		fmt.Fprintf(b, "%s| `%s` | %s | %s |\n", heading, strings.TrimSpace("--"+f.Name+" "+kind), byDefault, markdown.Replace(usage))
		heading = ""
	})
}
