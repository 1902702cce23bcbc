package main

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupOperate, newRevoke) }

func newRevoke() *cobra.Command {
	req := &tenurev1.RevokeRequest{}
	cmd := &cobra.Command{
		Use:   "revoke NAME TOKEN --reason TEXT",
		Short: "Take a lease away from its holder",
		Long: `Refuse the lease's further renewals. Its holder learns at the next one, and the
name is free when it releases or its time runs out, so no two holders overlap.
Naming the token, which 'tenure get' shows, keeps you from revoking a successor.
Of a shared name it picks one reader, and the others stay.

--force frees the name at once, while the holder may still be working. Only a
fence at the resource then keeps the two apart.`,
		Example: `  tenure revoke backup 1798218000123456 --reason "stuck since 02:00"`,
		Args:    needArgs("NAME", "TOKEN"),
	}
	f := addClientFlags(cmd)
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, for the history (required)")
	cmd.Flags().BoolVar(&req.Force, "force", false, "free the name at once")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		req.Name, req.Token, err = parseHeld(args)
		if err := invalid(err, valid.Label("reason", req.Reason)); err != nil {
			return err
		}
		if strings.TrimSpace(req.Reason) == "" {
			return usagef("--reason is missing: say why, for whoever reads the history")
		}
		req.By = operator()
		c, err := f.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		reply, err := rpc.Call(cmd.Context(), c, rpc.Server.Revoke, req)
		if err != nil {
			return err
		}
		if reply.GetLease() == nil && !f.json && stillShared(cmd.Context(), c, req.Name) {
			return f.printLine(reply, "revoked token %d of %s and ended it; its holder may still be working, and readers hold the name", req.Token, req.Name)
		}
		if reply.GetLease() == nil {
			return f.printLine(reply, "revoked %s and freed it; its holder may still be working", req.Name)
		}
		if reader := reply.GetLease(); reader.GetShared() {
			return f.printLine(reply, "revoked the reader %q of %s; it is gone when it releases, or in %s", reader.GetHolder(), req.Name, roughly(reader.GetRemaining()))
		}
		return f.printLine(reply, "revoked %s; it is free when its holder releases, or in %s", req.Name, roughly(reply.GetLease().GetRemaining()))
	}
	return cmd
}

// stillShared only chooses words, so it is false if it cannot tell.
func stillShared(ctx context.Context, c *rpc.Client, name string) bool {
	got, _ := rpc.Call(ctx, c, rpc.Server.Get, &tenurev1.GetRequest{Name: name})
	return len(got.GetReaders()) > 0
}

// operator labels the person at this terminal.
func operator() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // Without it, the label is only less helpful.
	return fmt.Sprintf("%.32s@%.120s", name, host)
}
