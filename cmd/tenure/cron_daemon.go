package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/internal/cli/crontab"
	"github.com/tenure-lease/tenure/internal/cli/supervise"
	"github.com/tenure-lease/tenure/internal/client/rpc"
	"github.com/tenure-lease/tenure/internal/core/holder"
	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/job"
)

// cronPoll is how often the file is read. Notifications would miss a file that is
// swapped behind a link, as a Kubernetes ConfigMap is.
const cronPoll = time.Second

// A cron keeps the jobs of one file running.
type cron struct {
	path, holder string
	drainLimit   time.Duration
	log          *slog.Logger
	client       *tenure.Client

	// claiming ends when no more runs may begin, and running when those under way must stop.
	claiming, running context.Context
	entries           map[string]*cronEntry
	loops             sync.WaitGroup
	// cutShort says that the end of running has stopped a command.
	cutShort atomic.Bool
}

// A cronEntry is a job whose schedule is being kept.
type cronEntry struct {
	// line is read as each run begins, so a mended command serves for the very next retry.
	line   atomic.Pointer[crontab.Job]
	retire context.CancelFunc
}

func (c *cron) main(f *clientFlags, content []byte, file crontab.File) error {
	c.holder = cmp.Or(c.holder, defaultHolder()+" cron")
	connection, err := f.connection()
	if err := cmp.Or(err, invalid(valid.Label("holder", c.holder))); err != nil {
		return err
	}
	c.log = queueStderr(f.cmd).Logger(c.log)
	config := clientConfig(connection)
	config.OnWarning = func(err error) { c.log.Warn(errorLine(err)) }
	config.OnOutage = func(err error) {
		if err != nil {
			c.log.Warn("no server answers; still trying", "error", errorLine(err))
		} else {
			c.log.Info("a server answers again")
		}
	}
	if c.client, err = tenure.New(config); err != nil {
		return err
	}
	defer c.client.Close()

	stops, hangUps := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangUps, syscall.SIGHUP)
	supervise.ReapOrphans()
	claiming, stopClaiming := context.WithCancel(f.cmd.Context())
	running, stopRunning := context.WithCancelCause(f.cmd.Context())
	c.claiming, c.running = claiming, running
	c.loops.Go(func() { c.checkRole(connection) })
	c.apply(file)
	c.follow(content, hangUps, stops)
	stopClaiming()
	return c.drain(stops, stopRunning)
}

// checkRole says at the start that the key can only read, and does not leave that to the first scheduled time.
func (c *cron) checkRole(connection rpc.Config) {
	connection.OnUnreachable, connection.OnWarning = nil, nil // The jobs' client reports those.
	client, err := rpc.New(connection)
	if err != nil {
		return
	}
	defer client.Close()
	if status, _ := rpc.Call(c.claiming, client, rpc.Server.Status, &tenurev1.StatusRequest{}); status.GetKey().GetRole() == "read" {
		c.log.Error("the access key can only read, so no job will run: give one with the role hold", "key", status.GetKey().GetName())
	}
}

// follow applies each change of the file, until it is told to stop.
func (c *cron) follow(content []byte, hangUps, stops <-chan os.Signal) {
	type reading struct {
		content []byte
		problem string
	}
	same := func(a, b reading) bool { return a.problem == b.problem && bytes.Equal(a.content, b.content) }
	var poll <-chan time.Time
	if isRegular(c.path) { // A pipe can be read only once.
		poll = time.Tick(cronPoll)
	}
	for taken, last := (reading{content: content}), (reading{content: content}); ; {
		asked := false
		select {
		case <-stops:
			return
		case <-hangUps:
			asked = true
		case <-poll:
		}
		now := reading{problem: "it is missing, or is not a plain file"}
		if isRegular(c.path) {
			content, err := readCrontab(c.path)
			now = reading{content, errorLine(err)}
		}
		// A file must read the same twice, since half of one that is being written may be valid.
		if asked || same(now, last) && !same(now, taken) {
			taken = now
			c.reload(now.content, now.problem)
		}
		last = now
	}
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (c *cron) reload(content []byte, problem string) {
	file, err := parseCrontab(content)
	if problem = cmp.Or(problem, errorLine(err)); problem != "" {
		c.log.Error("cannot use the file, so the old jobs go on", "file", c.path, "error", problem)
		return
	}
	c.apply(file)
}

// apply makes the file's jobs the ones that are kept. A run that is under way goes on to its end.
func (c *cron) apply(file crontab.File) {
	for _, warning := range file.Warnings {
		c.log.Warn(warning.Text, "file", c.path, "line", warning.Line)
	}
	entries := map[string]*cronEntry{}
	for _, line := range file.Jobs {
		entry := c.entries[line.Name]
		if entry != nil && entry.line.Load().SameTerms(line) {
			entry.line.Store(&line)
		} else {
			entry = c.start(line)
		}
		entries[line.Name] = entry
	}
	for name, old := range c.entries {
		if entries[name] != old {
			old.retire()
		}
		if entries[name] == nil {
			c.log.Info("removed", "job", name)
		}
	}
	c.entries = entries
	c.log.Info("read the file", "file", c.path, "jobs", len(entries))
}

func (c *cron) start(line crontab.Job) *cronEntry {
	ctx, retire := context.WithCancel(c.claiming)
	entry := &cronEntry{retire: retire}
	entry.line.Store(&line)
	now := time.Now()
	log, checked := c.log.With("job", line.Name), checkJob(line, now)
	log.Info("scheduled", "schedule", checked.Schedule, "zone", checked.TimeZone, "missed", checked.Missed, "next", line.Schedule.Next(now).Format(time.RFC3339))
	c.loops.Go(func() {
		// A wrong key should show now, and not at three in the morning.
		if _, err := c.client.Get(ctx, line.Name); errors.Is(err, tenure.ErrDenied) {
			log.Error("the access key is refused", "error", err)
		}
	})
	c.loops.Go(func() {
		err := job.Run(ctx, c.client, job.Job{
			Name: line.Name, Schedule: checked.Schedule, TimeZone: checked.TimeZone, Retries: checked.Retries, MakeUp: line.MakeUp,
			Drain: true, TTL: line.TTL, Grace: line.Grace, Holder: c.holder, Logger: c.log,
		}, func(_ context.Context, lease *tenure.Lease) error { return c.runCommand(entry.line.Load(), lease) })
		if ctx.Err() == nil {
			log.Error("cannot be run", "error", err)
		}
	})
	return entry
}

// runCommand returns once the command's whole tree is dead, or the lease is abandoned.
func (c *cron) runCommand(line *crontab.Job, lease *tenure.Lease) error {
	shell, err := supervise.Find(line.Shell)
	if err != nil {
		return err
	}
	ctx, cancel := withMaxRuntime(c.running, line.MaxRuntime)
	defer cancel()
	result, cancelled, err := leaseSet{lease}.supervise(ctx, supervise.RunApart, supervise.Job{
		Path: shell, Args: []string{line.Shell, "-c", line.Command}, Grace: line.Grace,
		Env: slices.Concat(line.Env, []string{minTTLSetting(holder.Terms{TTL: line.TTL, Grace: line.Grace})}),
		Stuck: func(processes string) {
			c.log.Warn("cannot kill its processes, and keeps the lease while they live", "job", line.Name, "processes", processes)
		},
	}, false)
	if err != nil {
		return err
	}
	if result.Abandoned {
		lease.Abandon()
		return errors.New("its processes may still be running, and another copy may start beside them")
	}
	if result.LeftBehind != "" {
		c.log.Warn("the command exited 0, and what it left running was stopped", "job", line.Name, "processes", result.LeftBehind)
	}
	status, why := judge(result, cancelled)
	if errors.Is(why, errToldToStop) {
		c.cutShort.Store(true)
	}
	if why == nil && result.Signalled {
		why = errToldToStop
	}
	switch outcome := outcomeOf(status, why); {
	case errors.Is(why, tenure.ErrLost):
		return why
	case outcome.Failed:
		return errors.New(outcome.Note)
	case lease.Err() != nil:
		// The command ended in time, and the loss came while what it left behind was ended.
		return lease.ReleaseWith(c.running, outcome)
	}
	return nil
}

// drain waits for the runs that are under way, and stops them at another signal or the limit.
func (c *cron) drain(stops <-chan os.Signal, stopRunning context.CancelCauseFunc) error {
	defer stopRunning(nil)
	c.log.Info("draining: no more runs begin, and a second signal stops those under way")
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		c.loops.Wait()
	}()
	var timeUp <-chan time.Time
	if c.drainLimit > 0 {
		timeUp = time.After(c.drainLimit)
	}
	select {
	case <-drained:
	case <-stops:
	case <-timeUp:
	}
	// Without a server, releases go on for 30 s, so one more signal kills this process. The guards outlive it.
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	stopRunning(errToldToStop)
	<-drained
	if c.cutShort.Load() {
		c.log.Error("stopped, with runs cut short")
		return withStatus(exitFailure, nil)
	}
	c.log.Info("stopped")
	return nil
}
