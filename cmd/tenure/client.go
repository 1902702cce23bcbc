package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/client/credentials"
	"github.com/tenure-lease/tenure/internal/client/pool"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/transport/dial"
)

func init() { rpc.Caller = dial.Command }

// clientFlags are the flags of every command that calls a server.
type clientFlags struct {
	json bool
	// sparse leaves empty fields out of the JSON.
	sparse bool

	cmd                                        *cobra.Command
	endpoints, keyFile, tlsCA, tlsCert, tlsKey setting
}

// clientFlag marks the flags that the manual lists once for all commands.
const clientFlag = "client"

// A setting comes from its flag, or else from the environment.
type setting struct{ flag *pflag.Flag }

func newSetting(cmd *cobra.Command, name, usage string) setting {
	cmd.Flags().String(name, "", usage+" ($"+variableOf(name)+")")
	return setting{cmd.Flags().Lookup(name)}
}

func (s setting) value() string {
	if s.flag.Changed {
		return s.flag.Value.String()
	}
	return strings.TrimSpace(os.Getenv(variableOf(s.flag.Name)))
}

// given is true of an empty flag too: that is a script's unset variable, not a
// wish for the default.
func (s setting) given() bool { return s.flag.Changed || s.value() != "" }

func (s setting) refuse(format string, args ...any) error {
	source := variableOf(s.flag.Name)
	if s.flag.Changed {
		source = "--" + s.flag.Name
	}
	return usagef("%s: %w", source, fmt.Errorf(format, args...))
}

func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{cmd: cmd}
	f.endpoints = newSetting(cmd, "endpoints", "`list` of servers, each host:port or a URL; "+pool.DefaultEndpoint+" unless set")
	f.keyFile = newSetting(cmd, "key-file", "`file` that holds an access key")
	f.tlsCA = newSetting(cmd, "tls-ca", "`file` of the CA that signed the servers; turns TLS on")
	f.tlsCert = newSetting(cmd, "tls-cert", "certificate `file` to present to the servers")
	f.tlsKey = newSetting(cmd, "tls-key", "private key `file` of --tls-cert")
	jsonFlag(cmd, &f.json)
	for _, flag := range []string{"endpoints", "key-file", "tls-ca", "tls-cert", "tls-key", "json"} {
		cmd.Flags().Lookup(flag).Annotations = map[string][]string{clientFlag: nil}
	}
	return f
}

// connection reads and checks the settings, and the files that they name.
func (f *clientFlags) connection() (cfg rpc.Config, err error) {
	secrets, err := credentials.Load("", nil, credentials.Files{
		Key: f.keyFile.value(), TLSCA: f.tlsCA.value(), TLSCert: f.tlsCert.value(), TLSKey: f.tlsKey.value(),
	}, nil)
	if err != nil {
		return cfg, f.refuseFile(err)
	}
	// The content serves for a file that cannot be read twice, such as a pipe.
	cfg.Key, cfg.TLS, cfg.Files = secrets.Key(), secrets.TLS(), secrets.Followed()
	if f.endpoints.given() {
		cfg.Endpoints = []string{f.endpoints.value()}
	}
	if _, err := pool.ParseEndpoints(cfg.Endpoints, cfg.TLS != nil); err != nil {
		return cfg, invalid(err)
	}
	var once sync.Once
	cfg.OnUnreachable = func(err error) {
		once.Do(func() { notef(f.cmd, "%s; still trying", errorLine(err)) })
	}
	cfg.OnWarning = func(err error) { notef(f.cmd, "warning: %s", errorLine(err)) }
	return cfg, nil
}

// refuseFile names the setting that gave a file which cannot be used.
func (f *clientFlags) refuseFile(err error) error {
	switch failure, _ := errors.AsType[*credentials.FileError](err); {
	case failure == nil:
		return invalid(err)
	case failure.File == credentials.KeyFile:
		return f.keyFile.refuse("%w", failure.Err)
	case failure.File == credentials.CAFile:
		return f.tlsCA.refuse("%w", failure.Err)
	default:
		return usagef("--tls-cert and --tls-key: %w", failure.Err)
	}
}

// config configures the Go client, for a command that holds a lease itself.
func (f *clientFlags) config() (tenure.Config, error) {
	cfg, err := f.connection()
	return clientConfig(cfg), err
}

func clientConfig(cfg rpc.Config) tenure.Config {
	return tenure.Config{Endpoints: cfg.Endpoints, TLS: cfg.TLS, Key: cfg.Key, Files: tenure.Files(cfg.Files), OnWarning: cfg.OnWarning}
}

func (f *clientFlags) dial() (*rpc.Client, error) {
	cfg, err := f.connection()
	if err != nil {
		return nil, err
	}
	c, err := rpc.New(cfg)
	return c, invalid(err)
}

// call makes a command's one call, as in call(f, rpc.Server.Get, request).
func call[Req, Res any](f *clientFlags,
	method func(rpc.Server, context.Context, *connect.Request[Req]) (*connect.Response[Res], error), req *Req,
) (*Res, error) {
	c, err := f.dial()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return rpc.Call(f.cmd.Context(), c, method, req)
}

// print prints a reply as the wire has it under --json, and otherwise as text does.
func (f *clientFlags) print(reply proto.Message, text func(io.Writer) error) error {
	if !f.json {
		return text(f.cmd.OutOrStdout())
	}
	// Scripts can then count on false and [] being there.
	wire, err := protojson.MarshalOptions{EmitDefaultValues: !f.sparse}.Marshal(reply)
	if err != nil {
		return err
	}
	return printJSON(f.cmd.OutOrStdout(), json.RawMessage(wire))
}

// printLine is print for a result of one line.
func (f *clientFlags) printLine(reply proto.Message, format string, args ...any) error {
	return f.print(reply, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, safe(fmt.Sprintf(format, args...)))
		return err
	})
}

// parseHeld reads the arguments NAME TOKEN.
func parseHeld(args []string) (name string, token int64, err error) {
	token, err = strconv.ParseInt(strings.TrimSpace(args[1]), 10, 64)
	if err != nil {
		return "", 0, usagef("token is %.40q: give the whole number that the grant returned", args[1])
	}
	return args[0], token, invalid(valid.Name(args[0]), valid.Token(token))
}

// defaultHolder labels this process for people.
func defaultHolder() string {
	host, _ := os.Hostname() // Without it, the label is only less helpful.
	return fmt.Sprintf("%.200s:%d", host, os.Getpid())
}
