package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/access"
	"github.com/tenure-lease/tenure/internal/server/service"
)

func init() { register(groupOperate, newKeys) }

func newKeys() *cobra.Command {
	cmd := &cobra.Command{Use: "keys", Short: "Create, list, rotate and delete access keys"}
	cmd.AddCommand(newKeysCreate(), newKeysList(), newKeysRotate(), newKeysDelete())
	return cmd
}

func newKeysCreate() *cobra.Command {
	roles := []string{"read", "hold", "admin"}
	req := &tenurev1.CreateKeyRequest{}
	cmd := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Create an access key and print it",
		Long: `Create an access key and print it, this once: the cluster keeps only a hash.

A read key may look. A hold key may also acquire leases, and renew and release
its own. An admin key may do everything.`,
		Example: `  (umask 077; tenure keys create billing --role hold --prefix billing/ > billing.key)
  tenure run billing/settle --key-file billing.key -- ./settle`,
		Args: needArgs("NAME"),
	}
	f := addClientFlags(cmd)
	cmd.Flags().StringVar(&req.Role, "role", "", "read, hold or admin (required)")
	cmd.Flags().StringArrayVar(&req.Prefixes, "prefix", nil, "allow only names that begin with this `prefix`; repeat the flag for several")
	completeFlag(cmd, "role", roles...)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		req.Name = args[0]
		checks := []error{valid.Label("name", req.Name)}
		if !slices.Contains(roles, req.Role) {
			checks = append(checks, fmt.Errorf("--role is %q: give read, hold or admin", req.Role))
		}
		if slices.Contains(req.Prefixes, "") {
			// A script's unset variable must not widen a key to every name.
			checks = append(checks, errors.New("--prefix is empty: leave the flag out to allow every name"))
		}
		for _, prefix := range req.Prefixes {
			checks = append(checks, valid.Prefix(prefix))
		}
		if err := invalid(checks...); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.CreateKey, req)
		if err != nil {
			return aboutNoLease(err)
		}
		return f.printLine(reply, "%s", reply.GetSecret())
	}
	return cmd
}

func newKeysList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the access keys, without their secrets",
		Example: `  tenure keys list --key-file admin.key`,
		Args:    needArgs(),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reply, err := call(f, rpc.Server.ListKeys, &tenurev1.ListKeysRequest{})
		if err != nil {
			return aboutNoLease(err)
		}
		return f.print(reply, func(w io.Writer) error {
			if len(reply.GetKeys()) == 0 {
				notef(cmd, "no key has been created")
				return nil
			}
			rows := [][]string{{"NAME", "ROLE", "CREATED", "PREFIXES"}}
			if slices.ContainsFunc(reply.GetKeys(), func(key *tenurev1.Key) bool { return overlapEnds(key) != "" }) {
				rows[0] = append(rows[0], "OLD SECRET UNTIL")
			}
			for _, key := range reply.GetKeys() {
				prefixes := "every name"
				if len(key.GetPrefixes()) > 0 {
					prefixes = strings.Trim(fmt.Sprintf("%q", key.GetPrefixes()), "[]")
				}
				rows = append(rows, []string{key.GetName(), key.GetRole(), localTime(key.GetCreatedAt()), prefixes, overlapEnds(key)}[:len(rows[0])])
			}
			return printTable(w, rows)
		})
	}
	return cmd
}

// overlapEnds says when each of a key's earlier secrets stops being good.
func overlapEnds(key *tenurev1.Key) string {
	var ends []string
	for _, until := range key.GetOldSecretsUntil() {
		ends = append(ends, localTime(until))
	}
	return strings.Join(slices.Compact(ends), ", ")
}

func newKeysRotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give an access key a new secret and print it",
		Long: `Give an access key a new secret and print it, this once. It works at once, and
the old one goes on working for --overlap, so that no holder is refused while you
replace the key's files. The key keeps its name, its rights and its leases.

Rotating again never gives an earlier secret more time, and ends it within the
new overlap. If a secret has leaked, give --overlap 0.`,
		Example: `  (umask 077; tenure keys rotate billing --key-file admin.key > billing.key.new) &&
    mv billing.key.new billing.key`,
		Args: needArgs("NAME"),
	}
	f := addClientFlags(cmd)
	var overlap time.Duration
	durationVar(cmd.Flags(), &overlap, "overlap", service.DefaultOverlap, "how long the old secret stays good; 0 ends it at once")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := invalid(valid.Label("name", args[0])); err != nil {
			return err
		}
		client, err := f.dial()
		if err != nil {
			return err
		}
		defer client.Close()
		// With the secret made here, a retry is the same rotation, and a lost reply does not lose the key.
		req := &tenurev1.RotateKeyRequest{Name: args[0], Overlap: durationpb.New(overlap), Secret: access.NewSecret()}
		reply, err := rpc.Call(cmd.Context(), client, rpc.Server.RotateKey, req)
		switch code := connect.CodeOf(err); {
		case client.Unanswered() && (code == connect.CodeUnavailable || code == connect.CodeUnauthenticated):
			err = fmt.Errorf("%w; the rotation may have taken effect, so keep the secret that was printed, and try it with 'tenure list'", err)
			return cmp.Or(f.printLine(&tenurev1.RotateKeyResponse{Secret: req.Secret}, "%s", req.Secret), aboutNoLease(err))
		case err != nil:
			return aboutNoLease(err)
		case overlap == 0:
			notef(cmd, "the old secret of %s has ended", req.Name)
		default:
			notef(cmd, "the old secret of %s is good until %s", req.Name, overlapEnds(reply.GetKey()))
		}
		return f.printLine(reply, "%s", reply.GetSecret())
	}
	return cmd
}

func newKeysDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an access key",
		Long: `Delete an access key and end its open streams. Its leases can no longer be
renewed with it, so they end at their deadlines.`,
		Example: `  tenure keys delete billing --key-file admin.key`,
		Args:    needArgs("NAME"),
	}
	f := addClientFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := invalid(valid.Label("name", args[0])); err != nil {
			return err
		}
		reply, err := call(f, rpc.Server.DeleteKey, &tenurev1.DeleteKeyRequest{Name: args[0]})
		if err != nil {
			return aboutNoLease(err)
		}
		return f.printLine(reply, "deleted key %s", args[0])
	}
	return cmd
}
