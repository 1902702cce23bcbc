// Command bench runs the same work on real Tenure and etcd servers, in turns,
// and prints what each did. Its other suites try Tenure alone: at scale,
// beside noisy neighbours, and through its Python and TypeScript clients. Run it
// from its own directory: go -C bench run .
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"
)

type options struct {
	suite         string
	only, systems *regexp.Regexp
	nodes         []int
	rounds        int
	// span is how long each rate is measured for.
	span time.Duration
	// shrink divides every count and long duration, for a smoke test.
	shrink      int
	json, chart string
	// times and nice are for the neighbours' loads.
	times, nice int
}

func main() {
	runJobIfChild()
	log.SetFlags(log.Ltime)
	o, err := parseFlags(os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, o, os.Stdout)
		stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.suite, "suite", "compare", "compare (against etcd), scale (Tenure alone), neighbours (holders beside noisy callers) or clients (the cost of Python's and TypeScript's)")
	only := flags.String("only", "", "run only the work whose id matches this `regexp`")
	systems := flags.String("systems", "", "compare only those of tenure, etcd, floor, redis port and redis that match this `regexp`")
	alone := flags.Bool("alone", false, "leave the other systems out, as when profiling")
	nodes := flags.Int("nodes", 0, "use clusters of this size only (default 3, then 1)")
	flags.IntVar(&o.rounds, "rounds", 3, "turns for each system")
	flags.DurationVar(&o.span, "span", 0, "how long each rate is measured for (default 3s), or each neighbour's load lasts (default 4s)")
	flags.IntVar(&o.shrink, "shrink", 1, "divide counts and long durations by this")
	flags.StringVar(&o.json, "json", "", "write the results to this `file` too")
	flags.StringVar(&o.chart, "chart", "", "draw the three-node ratios in this SVG `file`")
	flags.IntVar(&o.times, "times", 0, "run the neighbours' loads only at 1 or at 10 times their size (default both)")
	flags.IntVar(&o.nice, "nice", 0, "lower the priority of the neighbours' loads by this")
	_ = flags.Parse(args) // It exits on an error.
	if o.span == 0 {
		if o.span = 3 * time.Second; o.suite == "neighbours" {
			o.span = 4 * time.Second
		}
	}
	if o.times != 0 && o.times != 1 && o.times != 10 || o.nice < 0 {
		return o, errors.New("-times must be 1 or 10, and -nice positive")
	}
	if o.nodes = []int{3, 1}; *nodes != 0 {
		o.nodes = []int{*nodes}
	}
	if o.rounds < 1 || o.shrink < 1 || o.span <= 0 || *nodes < 0 {
		return o, errors.New("-rounds, -shrink, -span and -nodes must be positive")
	}
	if *alone {
		*systems = tenureSystem.name
	}
	if o.only, err = regexp.Compile(*only); err == nil {
		o.systems, err = regexp.Compile(*systems)
	}
	return o, err
}

func run(ctx context.Context, o options, out io.Writer) error {
	suite := map[string]func(context.Context, *lab) (results, error){"compare": compare, "scale": scale, "clients": clientCosts}[o.suite]
	if suite == nil && o.suite != "neighbours" {
		return fmt.Errorf("-suite is %q: give compare, scale, neighbours or clients", o.suite)
	}
	// Nothing should come near this. It is here so that a hang ends too.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(o.rounds)*time.Hour)
	defer cancel()
	l, err := newLab(o)
	if err != nil {
		return err
	}
	defer l.close()
	if suite == nil {
		return neighbours(ctx, l, out)
	}

	// What was measured before a failure is still worth printing.
	found, err := suite(ctx, l)
	if len(found) == 0 && err == nil {
		return fmt.Errorf("-only %q matches no work", o.only)
	}
	found.summarise()
	err = errors.Join(err, found.print(out), o.writeJSON(found))
	if o.chart != "" {
		err = errors.Join(err, found.draw(o.chart))
	}
	return err
}

func (o options) writeJSON(found any) error {
	if o.json == "" {
		return nil
	}
	data, err := json.MarshalIndent(found, "", " ")
	return errors.Join(err, os.WriteFile(o.json, data, 0o644))
}
