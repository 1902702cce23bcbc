// Command tenure runs and operates Tenure, a service of named, self-expiring
// leases with fencing tokens. This package holds only flags, output and exit
// statuses, with a file for each command.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/logqueue"
)

func main() {
	root := newRoot()
	err := root.ExecuteContext(context.Background())
	if line := errorLine(err); line != "" {
		fmt.Fprintln(root.ErrOrStderr(), "tenure:", line)
	}
	if queued, ok := root.ErrOrStderr().(*logqueue.Writer); ok {
		queued.Flush()
	}
	exit(err)
}

// A group is a heading in the list of commands.
type group string

const (
	groupLeases  group = "Leases:"
	groupServers group = "Servers:"
	groupOperate group = "Operations:"
)

var commands = map[group][]func() *cobra.Command{}

// register adds a command to the program. Each command's file calls it from init.
func register(g group, build func() *cobra.Command) { commands[g] = append(commands[g], build) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tenure",
		Short: "Named, self-expiring leases with fencing tokens",
		Long: `Tenure grants named, self-expiring leases with fencing tokens, so that one
process at a time does a job.

Results go to stdout, and everything else to stderr.

` + exitStatusHelp,
		Example: `  tenure serve                     # a durable node on 127.0.0.1:7420
  tenure run backup -- ./job.sh    # runs in one place at a time
  tenure list                      # who holds what`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("tenure {{.Version}}\n")
	for _, g := range []group{groupLeases, groupServers, groupOperate} {
		root.AddGroup(&cobra.Group{ID: string(g), Title: string(g)})
		for _, build := range commands[g] {
			cmd := build()
			cmd.GroupID = string(g)
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(newVersion())
	addCompletion(root)
	root.SetFlagErrorFunc(flagError)
	refuseUnknownCommands(root)
	return root
}

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Print a completion script for bash, zsh, fish or powershell"
	completion.Long = ""
	completion.Example = "  source <(tenure completion bash)"
	for _, shell := range completion.Commands() {
		shell.Args = needArgs()
	}
}

// refuseUnknownCommands makes a misspelt subcommand a usage error. Left alone,
// cobra prints the parent's help and reports success.
func refuseUnknownCommands(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		refuseUnknownCommands(sub)
	}
	if cmd.Runnable() {
		return
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
		}
		return usagef("unknown command %q: see '%s --help'", args[0], cmd.CommandPath())
	}
}
