package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func init() { register(groupOperate, newKeys) }

func newKeys() *cobra.Command {
	cmd := &cobra.Command{Use: "keys", Short: "Create, list and delete access keys"}
	cmd.AddCommand(newKeysCreate(), newKeysList(), newKeysDelete())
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
			for _, key := range reply.GetKeys() {
				prefixes := "every name"
				if len(key.GetPrefixes()) > 0 {
					prefixes = strings.Trim(fmt.Sprintf("%q", key.GetPrefixes()), "[]")
				}
				rows = append(rows, []string{key.GetName(), key.GetRole(), localTime(key.GetCreatedAt()), prefixes})
			}
			return printTable(w, rows)
		})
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
