package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	core "github.com/tenure-lease/tenure/internal/core/node"
	"github.com/tenure-lease/tenure/internal/server/daemon"
)

func init() { register(groupServers, newServe) }

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: `Run a node. With no flags it is a durable cluster of one, on loopback.

--cluster founds a cluster, once every node that it lists has started. --join
adds a node to one that is running. Both matter only while the data directory is
new, and may stay on the command line afterwards.

A listener beyond loopback needs TLS and --admin-key-file, or else --insecure.

On SIGTERM or SIGINT the node hands over what it leads, and exits. Each flag is
also read from TENURE_<FLAG>, as in TENURE_PEER_LISTEN. The log goes to stderr.`,
		Example: `  tenure serve
  tenure serve --data n1 --listen 127.0.0.1:7410 --node n1 \
      --cluster n1=127.0.0.1:7411,n2=127.0.0.1:7421,n3=127.0.0.1:7431
  tenure serve --data n4 --listen 127.0.0.1:7440 --node n4 \
      --peer-listen 127.0.0.1:7441 --join 127.0.0.1:7411`,
		Args: needArgs(),
	}
	f := addServeFlags(cmd)
	readFlagsFromEnv(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := f.settle(cmd)
		if err != nil {
			return err
		}
		config.Log = becomeNode(cmd, config.Log)
		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		paceCollector()
		node, err := startNode(config)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-node.Done():
		}
		err = node.Close()
		if errors.Is(err, core.ErrRemoved) {
			// No failure, or a supervisor would start the node again and again.
			config.Log.Warn(err.Error(), "data", config.Data)
			return nil
		}
		return err
	}
	return cmd
}

func startNode(config daemon.Config) (*daemon.Daemon, error) {
	config.Version = version()
	node, err := daemon.Start(config)
	if errors.As(err, new(daemon.ConfigError)) {
		return nil, invalid(err)
	}
	return node, err
}

// untilStopped ends at the first signal to stop. A second one kills the process.
func untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// defaultDataDir is never relative: a node that was started from another
// working directory would begin afresh, and grant names that are held.
func defaultDataDir() (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	var err error
	switch {
	case filepath.IsAbs(base):
	case runtime.GOOS == "windows":
		base, err = os.UserCacheDir() // %LocalAppData%, which does not roam.
	case runtime.GOOS == "darwin":
		base, err = os.UserConfigDir()
	default:
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	}
	if err != nil {
		return "", usagef("there is no default data directory (%w): give --data", err)
	}
	return filepath.Join(base, "tenure"), nil
}

func newLogger(w io.Writer, format, level string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, usagef("--log-level: %q is not a level: give debug, info, warn or error", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(jsonLines{w}, options)), nil
	}
	return nil, usagef("--log-format: %q is not a format: give text or json", format)
}

func readAdminKey(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--admin-key-file: %w", err)
	}
	key := strings.TrimSpace(string(content))
	if key == "" {
		return "", fmt.Errorf("--admin-key-file: %s is empty: fill it, as with 'openssl rand -hex 32'", path)
	}
	return key, nil
}
