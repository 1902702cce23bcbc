package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/doctor"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupOperate, newCluster) }

func newCluster() *cobra.Command {
	cmd := &cobra.Command{Use: "cluster", Short: "Show and change a cluster's nodes"}
	cmd.AddCommand(newClusterStatus(), newClusterRemove(), newClusterTransfer(), newClusterHoldOff())
	return cmd
}

func newClusterStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's role, lag, leader lease and clock",
		Long: `Show the cluster as the first node to answer sees it, with or without a majority.
Without one, it says which nodes are missing and what to do next.

LEADS is the ranges that a node leads (r0, r1...), LAG the log entries that it
has yet to apply, and LEASE the least time left on its leader leases. OFFSET and
RATE compare its clocks with those of the node that answered.`,
		Example: `  tenure cluster status --endpoints n1:7420,n2:7420,n3:7420`,
		Args:    needArgs(),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		reply, err := call(f, rpc.Server.Status, &tenurev1.StatusRequest{})
		if err != nil {
			return aboutNoLease(err)
		}
		return f.print(reply, func(w io.Writer) error {
			summary := [][]string{
				{"cluster", reply.GetClusterId()},
				{"version", clusterVersion(reply)},
				{"ranges", fmt.Sprint(reply.GetRanges())},
				{"leases", fmt.Sprint(reply.GetLeases())},
				{"seen by", reply.GetAnsweredBy()},
			}
			if left := reply.GetHoldOff(); left != nil {
				summary = append(summary, []string{"hold-off", wholeSeconds(left) + " left; see 'tenure cluster hold-off --help'"})
			}
			outage := doctor.LostMajority(reply)
			tables := [][][]string{summary, nodeTable(reply.GetNodes(), reply.GetClusterVersion(), outage != nil)}
			if outage != nil {
				advice := [][]string{{"No majority: " + outage.Found + "."}}
				for _, step := range outage.Steps {
					advice = append(advice, []string{"  - " + step})
				}
				tables = append(tables, advice)
			}
			return printTables(w, tables...)
		})
	}
	return cmd
}

// clusterVersion also names the nodes that keep the version from rising.
func clusterVersion(status *tenurev1.StatusResponse) string {
	// A server that reports none knows only the first.
	current := max(status.GetClusterVersion(), 1)
	newest := current
	for _, node := range status.GetNodes() {
		newest = max(newest, node.GetProtocolVersion())
	}
	var behind []string
	for _, node := range status.GetNodes() {
		if node.GetProtocolVersion() < newest || !node.GetReachable() {
			behind = append(behind, node.GetName())
		}
	}
	if newest == current || behind == nil {
		return fmt.Sprint(current)
	}
	return fmt.Sprintf("%d (rises to %d once these are up with newer code: %s)", current, newest, strings.Join(behind, ", "))
}

func nodeTable(nodes []*tenurev1.NodeStatus, clusterVersion int32, noMajority bool) [][]string {
	rows := [][]string{{"NODE", "ADDRESS", "ROLE", "LEADS", "LAG", "LEASE", "OFFSET", "RATE", "STATE"}}
	for _, node := range nodes {
		lag, rate := fmt.Sprint(node.GetLag()), ""
		if measured := node.GetClock(); measured != nil && measured.RateError != nil {
			rate = fmt.Sprintf("%+.3f%%", 100*measured.GetRateError())
		}
		state := "ready"
		switch {
		case node.GetProtocolVersion() != 0 && node.GetProtocolVersion() < clusterVersion:
			state, lag = node.GetProblem(), ""
		case !node.GetReachable():
			state, lag = "unreachable", ""
		case node.GetClockFault() != "":
			state = "failed closed: " + node.GetClockFault()
		case !node.GetReady() && noMajority && strings.HasPrefix(node.GetProblem(), "leader:"):
			state = "not ready: no majority" // The rest is said below the table.
		case !node.GetReady():
			state = "not ready: " + node.GetProblem()
		}
		rows = append(rows, []string{node.GetName(), node.GetAddress(), node.GetRole(), rangeList(node.GetLeads()), lag,
			roughly(node.GetLeaderLeaseLeft()), roughly(node.GetClock().GetOffset()), rate, state})
	}
	return rows
}

func rangeList(ranges []int32) string {
	const mostListed = 6
	if len(ranges) > mostListed {
		return fmt.Sprintf("%d ranges", len(ranges))
	}
	ids := make([]string, len(ranges))
	for i, id := range ranges {
		ids[i] = fmt.Sprint("r", id) // A bare 0 would read as "none".
	}
	return strings.Join(ids, ",")
}

func newClusterRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster",
		Long: `Take a node out of the cluster for good, whether it is running or dead. A removal
that would lose the majority is refused.`,
		Example: `  tenure cluster remove n3`,
		Args:    needArgs("NODE"),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := invalid(valid.Label("node", args[0])); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.RemoveNode, &tenurev1.RemoveNodeRequest{Name: args[0]})
		if err != nil {
			return aboutNoLease(err)
		}
		return f.printLine(reply, "removed %s", args[0])
	}
	return cmd
}

func newClusterTransfer() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "transfer NODE",
		Short: "Make a node the leader of every range",
		Long: `Make a node the leader of every range. Holders keep their leases and tokens.
After five minutes, the leaders of several ranges spread out again.`,
		Example: `  tenure cluster transfer n2`,
		Args:    needArgs("NODE"),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := invalid(valid.Label("node", args[0])); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.Transfer, &tenurev1.TransferRequest{Name: args[0]})
		if err != nil {
			return aboutNoLease(err)
		}
		return f.printLine(reply, "%s leads every range", args[0])
	}
	return cmd
}
