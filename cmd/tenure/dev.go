package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	core "github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/logqueue"
	"github.com/tenure-lease/tenure/internal/server/bootstrap"
	"github.com/tenure-lease/tenure/internal/server/daemon"
)

const maxDevNodes = 9

func init() { register(groupServers, newDev) }

func newDev() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a throw-away cluster on this machine",
		Long: `Run a cluster in one process, on loopback, and print its endpoints. Its data is
deleted when it ends.

The first node listens where other commands look by default, and the rest on
free ports.`,
		Example: `  tenure dev
  tenure dev --nodes 5 --ranges 16 --listen 127.0.0.1:0`,
		Args: needArgs(),
	}
	config := daemon.Defaults()
	nodes := cmd.Flags().Int("nodes", 3, "number of nodes, 1 to "+strconv.Itoa(maxDevNodes))
	cmd.Flags().IntVar(&config.Ranges, "ranges", 1, "number of Raft groups, 1 to 256")
	cmd.Flags().StringVar(&config.Listen, "listen", config.Listen, "loopback `address` of the first node")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *nodes < 1 || *nodes > maxDevNodes {
			return usagef("--nodes is %d: give 1 to %d", *nodes, maxDevNodes)
		}
		if addr, err := bootstrap.ParseListen(config.Listen); err == nil && !isLoopback(addr) {
			return usagef("--listen %s is beyond loopback: use 'tenure serve' for a node that others can reach", addr)
		}
		if config.Data, err = os.MkdirTemp("", "tenure-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(config.Data)
		config.Log = becomeNode(cmd, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
		return runDev(cmd, config, *nodes)
	}
	return cmd
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func runDev(cmd *cobra.Command, config daemon.Config, count int) error {
	ctx, stop := untilStopped(cmd.Context())
	defer stop()
	nodes, err := startDevNodes(ctx, config, count)
	if err == nil {
		var endpoints []string
		for _, node := range nodes {
			endpoints = append(endpoints, node.Endpoint())
		}
		stdout := logqueue.NewWriter(cmd.OutOrStdout()) // It may be the same stalled pipe as stderr.
		defer stdout.Flush()
		fmt.Fprintf(stdout, "export TENURE_ENDPOINTS=%s\n", strings.Join(endpoints, ","))
		notef(cmd, "ready; the console is at http://%s/; Ctrl-C deletes the cluster", endpoints[0])
	} else {
		stop()
	}
	errs := make([]error, len(nodes))
	var running sync.WaitGroup
	for i, node := range nodes {
		running.Go(func() {
			select {
			case <-ctx.Done():
			case <-node.Done():
			}
			if err := node.Close(); err != nil && !errors.Is(err, core.ErrRemoved) {
				errs[i] = err
				stop()
			}
		})
	}
	running.Wait()
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return errors.Join(append(errs, err)...)
}

// startDevNodes has the others join the first, so that no port has to be chosen
// before it is bound. It returns the nodes that started, even with an error.
func startDevNodes(ctx context.Context, first daemon.Config, count int) (nodes []*daemon.Daemon, err error) {
	for i := range count {
		config := first
		config.Node, config.PeerListen = fmt.Sprintf("n%d", i+1), "127.0.0.1:0"
		config.Data, config.Log = filepath.Join(first.Data, config.Node), first.Log.With("at", config.Node)
		if i > 0 {
			config.Listen, config.Join = "127.0.0.1:0", []string{nodes[0].PeerAddr()}
		}
		node, err := startNode(config)
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		if err := node.Ready(ctx); err != nil {
			return nodes, err
		}
	}
	// A learner is ready too, but a cluster of them survives the loss of nobody.
	for slices.ContainsFunc(nodes, func(n *daemon.Daemon) bool { return readyVoters(n) < count }) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-nodes[0].Done():
			return nodes, errors.New("the first node has stopped")
		case <-ctx.Done():
			return nodes, ctx.Err()
		}
	}
	return nodes, nil
}

func readyVoters(seenBy *daemon.Daemon) (count int) {
	for _, m := range seenBy.Status().Members {
		if m.Voter && m.Reachable && m.Report.Problem == "" {
			count++
		}
	}
	return count
}
