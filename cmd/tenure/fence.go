package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure-lease/tenure/internal/client/fencescript"
)

func init() { register(groupOperate, newFence) }

func newFence() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fence",
		Short: "Print a guard that makes a database refuse old tokens",
	}
	cmd.AddCommand(
		newFenceScript("postgres", "Print the SQL that installs the PostgreSQL guard",
			`  tenure fence postgres | psql "$DATABASE_URL"`, fencescript.Postgres),
		newFenceScript("redis", "Print the Lua script that runs one fenced Redis command",
			`  tenure fence redis | redis-cli -x SCRIPT LOAD`, fencescript.Redis),
	)
	return cmd
}

func newFenceScript(name, short, example, script string) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     name,
		Short:   short,
		Example: example,
		Args:    needArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return printJSON(cmd.OutOrStdout(), map[string]string{"script": script})
			}
			_, err := io.WriteString(cmd.OutOrStdout(), script)
			return err
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}
