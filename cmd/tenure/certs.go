package main

import (
	"errors"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/cli/certs"
)

func init() { register(groupOperate, newCerts) }

func newCerts() *cobra.Command {
	var asJSON, replace bool
	cmd := &cobra.Command{
		Use:   "certs DIR HOST...",
		Short: "Make a small certificate authority and certificates for nodes",
		Long: `Write HOST.crt and HOST.key in DIR for each HOST, good for two years. They are
signed by the authority in DIR (ca.crt and ca.key), which is made if there is none.

A HOST is one node's DNS names and IP addresses, separated by commas. Give each
node its own pair and ca.crt, and give clients ca.crt. No node needs ca.key:
keep it safe, for whoever has it can make a certificate that joins the cluster.`,
		Example: `  tenure certs tls n1.example.com,10.0.0.1 n2.example.com n3.example.com
  tenure certs tls n1.example.com,10.0.0.1 --replace    # before it expires`,
		Args: needArgs("DIR", "HOST..."),
		RunE: func(cmd *cobra.Command, args []string) error {
			hosts := make([]certs.Host, len(args)-1)
			for i, arg := range args[1:] {
				var err error
				if hosts[i], err = certs.ParseHost(arg); err != nil {
					return invalid(err)
				}
			}
			made, err := certs.Make(args[0], hosts, replace)
			switch {
			case errors.Is(err, fs.ErrExist):
				return usagef("%w: leave that host out, or add --replace", err)
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd.OutOrStdout(), made)
			}
			if !made.NewCA {
				notef(cmd, "signed by the existing authority in %s", args[0])
			}
			rows := [][]string{{"CERTIFICATE", "KEY", "EXPIRES"}}
			for _, pair := range append([]certs.Pair{made.CA}, made.Nodes...) {
				rows = append(rows, []string{pair.Cert, pair.Key, pair.Expires.Format(time.DateOnly)})
			}
			return printTable(cmd.OutOrStdout(), rows)
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "replace the hosts' existing certificates and keys")
	jsonFlag(cmd, &asJSON)
	return cmd
}
