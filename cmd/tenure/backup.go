package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/backup"
)

func init() { register(groupOperate, newBackup) }

func newBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running cluster's state to a file",
		Long: `Save a running cluster's leases, history, cooldowns and keys to a file, from
which 'tenure restore' can make a new cluster.

Only you can read the file. An earlier FILE is replaced once the new one has
been checked and is safely on disk.`,
		Example: `  tenure backup tenure-$(date +%F).backup`,
		Args:    needArgs("FILE"),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := args[0]
		if err := checkBackupPath(path); err != nil {
			return err
		}
		c, err := f.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		summary, err := backup.Save(path, func(w io.Writer) error {
			for part, err := range rpc.Stream(ctx, c, rpc.Server.Backup, &tenurev1.BackupRequest{MaxFormat: uint32(backup.LatestFormat)}) {
				if err != nil {
					return aboutNoLease(err)
				}
				if _, err := w.Write(part.GetData()); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if f.json {
			return printJSON(cmd.OutOrStdout(), summary)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "saved %s: %s\n", safe(path), contentsOf(summary))
		return err
	}
	return cmd
}

func checkBackupPath(path string) error {
	switch {
	case path == "" || os.IsPathSeparator(path[len(path)-1]):
		return usagef("FILE is %q: give the name of a file, such as tenure.backup", path)
	case path == "-":
		return usagef("FILE is -, but a backup is checked as a whole before it is used, so it cannot be piped: give the name of a file")
	}
	return nil
}

func contentsOf(s backup.Summary) string {
	var parts []string
	add := func(n int, noun string) {
		if n != 1 {
			noun += "s"
		}
		parts = append(parts, fmt.Sprint(n, " ", noun))
	}
	add(s.Leases, "lease")
	add(s.Tenures, "past tenure")
	add(s.Cooldowns, "cooldown")
	if s.Jobs > 0 {
		add(s.Jobs, "job")
	}
	add(s.Keys, "key")
	return strings.Join(parts, ", ")
}
