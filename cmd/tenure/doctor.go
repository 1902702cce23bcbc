package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/doctor"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/hostclock"
)

func init() { register(groupOperate, newDoctor) }

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check clocks, disks, certificates and links, and say what to change",
		Long: `Check this host's clock source and time synchronisation. Given endpoints, check
each node's too, with its disk's speed and free space, the expiry of its
certificates, and its round trip, clock offset and clock rate against each other
node. Nothing is changed.

A finding is ok, unknown, a warning or a danger. Only a danger makes the exit
status 1.`,
		Example: `  tenure doctor
  tenure doctor --endpoints 127.0.0.1:7420`,
		Args: needArgs(),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings := doctor.Host(hostclock.Describe(cmd.Context()))
		var failure error
		if !f.endpoints.given() {
			notef(cmd, "checking this host alone; give --endpoints to check a cluster too")
		} else {
			var reply *tenurev1.DiagnoseResponse
			reply, failure = call(f, rpc.Server.Diagnose, &tenurev1.DiagnoseRequest{})
			findings = append(findings, doctor.Cluster(reply.GetNodes())...)
		}
		var err error
		if f.json {
			err = printJSON(cmd.OutOrStdout(), map[string][]doctor.Finding{"findings": findings})
		} else {
			err = printTables(cmd.OutOrStdout(), findingTables(findings)...)
		}
		return cmp.Or(err, aboutNoLease(failure), firstDanger(findings))
	}
	return cmd
}

func firstDanger(findings []doctor.Finding) error {
	for _, f := range findings {
		if f.Verdict == doctor.Danger {
			return fmt.Errorf("danger: %s, %s: %s", f.Subject, f.Check, f.Found)
		}
	}
	return nil
}

func findingTables(findings []doctor.Finding) [][][]string {
	var tables [][][]string
	for i, f := range findings {
		if i == 0 || f.Subject != findings[i-1].Subject {
			tables = append(tables, [][]string{{f.Subject}})
		}
		rows := &tables[len(tables)-1]
		*rows = append(*rows, []string{fmt.Sprintf("  %-7s", f.Verdict), f.Check, f.Found})
		for step := range strings.Lines(f.Advice) {
			*rows = append(*rows, []string{" ", " ", "-> " + strings.TrimSpace(step)})
		}
	}
	return tables
}
