package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/server/daemon"
)

// serveFlags are a node's settings, and those that need more than parsing to become one.
type serveFlags struct {
	daemon.Config
	reads, adminKeyFile, logFormat, logLevel string
}

func addServeFlags(cmd *cobra.Command) *serveFlags {
	f := &serveFlags{Config: daemon.Defaults()}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Data, "data", "", "data `directory` (default: tenure in the user's state directory, ~/.local/state on Linux)")
	flags.StringVar(&f.Listen, "listen", f.Listen, "`address` for clients, probes, metrics and the console")
	flags.StringVar(&f.Advertise, "advertise", "", "`address` at which clients reach this node, if not --listen")
	flags.StringVar(&f.RedisListen, "redis-listen", "", "`address` for Redis lock libraries (default: none)")

	flags.StringVar(&f.Node, "node", "", "this node's `name` (default: the one that it has, or n1)")
	flags.StringVar(&f.PeerListen, "peer-listen", "", "`address` for other nodes (default: this node's in --cluster, or none)")
	flags.StringVar(&f.PeerAdvertise, "peer-advertise", "", "`address` at which other nodes reach this one, if not --peer-listen")
	flags.StringArrayVar(&f.Cluster, "cluster", nil, "found a cluster of these nodes: a `list` of name=peer-address, the same on each")
	flags.StringArrayVar(&f.Join, "join", nil, "join the cluster of the member at this peer `address`; may be a list")
	flags.IntVar(&f.Ranges, "ranges", 0, "Raft groups in a new cluster, 1 to 256 (default 1)")

	durationVar(flags, &f.ElectionTimeout, "election-timeout", f.ElectionTimeout, "how long a leader may be silent before it is replaced")
	durationVar(flags, &f.LeaderGuard, "leader-guard", 0, "taken off each leader lease, for clocks that run at different rates (default: a tenth of the election timeout)")
	flags.StringVar(&f.reads, "reads", "lease", "`kind` of a read that names none: lease, or index, which makes no use of the leader lease")
	durationVar(flags, &f.MaxOffset, "max-offset", f.MaxOffset, "how far the wall clock may be from most others' before the node stops granting")
	flags.BoolVar(&f.TrueTime, "true-time", false, "order tokens by real time across names and ranges; needs a synchronised clock")
	flags.Int64Var(&f.MinToken, "min-token", 0, "grant only tokens greater than this")

	flags.StringVar(&f.TLS.Cert, "tls-cert", "", "PEM `file` of this node's certificate, for clients and peers; read again when it changes")
	flags.StringVar(&f.TLS.Key, "tls-key", "", "PEM `file` of the certificate's private key")
	flags.StringVar(&f.TLS.CA, "tls-ca", "", "PEM `file` of the authority that signs the certificates of nodes")
	flags.StringVar(&f.adminKeyFile, "admin-key-file", "", "`file` with the first admin key; from then on every call needs a key")
	flags.BoolVar(&f.Insecure, "insecure", false, "listen beyond loopback even without TLS or keys")

	durationVar(flags, &f.HistoryAge, "history-age", f.HistoryAge, "how long ended tenures are kept")
	flags.IntVar(&f.HistoryCount, "history-count", f.HistoryCount, "most ended tenures kept")
	flags.IntVar(&f.MaxLeases, "max-leases", f.MaxLeases, "most leases held at once")
	flags.IntVar(&f.MaxCooldowns, "max-cooldowns", f.MaxCooldowns, "most cooldowns running at once")
	flags.IntVar(&f.MaxJobs, "max-jobs", f.MaxJobs, "most scheduled jobs remembered")
	flags.IntVar(&f.MaxWaiters, "max-waiters", f.MaxWaiters, "most claims waiting at this node")
	flags.IntVar(&f.MaxWatchers, "max-watchers", f.MaxWatchers, "most watches open at this node")
	flags.IntVar(&f.MaxConnections, "max-connections", f.MaxConnections, "most client connections to this node")
	flags.IntVar(&f.MaxCalls, "max-calls", f.MaxCalls, "most calls under way at this node, apart from waiting claims")
	flags.IntVar(&f.MaxRenewals, "max-renewals", f.MaxRenewals, "most renewals a second that the leases may need before new ones are refused")
	flags.IntVar(&f.MaxInFlight, "max-in-flight", f.MaxInFlight, "most commands on their way through the log before new claims are refused")
	flags.IntVar(&f.SnapshotBytes, "snapshot-bytes", f.SnapshotBytes, "least log collected between snapshots, over all ranges")

	logFlags(cmd, &f.logFormat, &f.logLevel)
	completeFlag(cmd, "reads", "lease", "index")
	return f
}

func (f *serveFlags) settle(cmd *cobra.Command) (config daemon.Config, err error) {
	config = f.Config
	switch given := cmd.Flags().Changed; {
	case f.reads != "lease" && f.reads != "index":
		return config, usagef("--reads: %q is not a kind of read: give lease or index", f.reads)
	case given("leader-guard") && f.LeaderGuard == 0:
		return config, usagef("--leader-guard is 0, which allows for no difference between clocks: give more, or --reads index to do without the leader lease")
	case given("ranges") && f.Ranges == 0:
		return config, usagef("--ranges is 0: give 1 to 256")
	case !given("data"):
		if config.Data, err = defaultDataDir(); err != nil {
			return config, err
		}
	}
	config.IndexReads = f.reads == "index"
	if f.adminKeyFile != "" {
		if config.AdminKey, err = readAdminKey(f.adminKeyFile); err != nil {
			return config, invalid(err)
		}
	}
	config.Log, err = newLogger(os.Stderr, f.logFormat, f.logLevel)
	return config, err
}
