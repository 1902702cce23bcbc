package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// The console itself gives these to the command. They are caught only so that
// the wrapper outlives it.
var passedOn = []os.Signal{os.Interrupt, syscall.SIGTERM}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// terminated is the exit status of a process that Run ends, as after SIGKILL.
const terminated = 128 + 9

// GuardMain does nothing: on Windows a job object takes the guard's place.
func GuardMain() {}

// Run starts the job and returns when its tree is dead, or abandoned. The end
// of ctx ends the tree. With an error, the command never started.
//
// Windows has no SIGTERM, so the tree is terminated when that would be sent.
func Run(ctx context.Context, job Job) (Result, error) {
	tree, err := newJobObject()
	if err != nil {
		return Result{}, fmt.Errorf("cannot create a job object for the command: %w", err)
	}
	defer windows.CloseHandle(tree)
	deadline := job.Deadline()
	left := func() time.Duration {
		deadline = max(deadline, job.Deadline())
		return deadline.Sub(clock.Now())
	}
	if left() <= job.Grace {
		return Result{Cause: Overdue}, nil
	}
	command, err := startIn(tree, job)
	if err != nil {
		return Result{}, err
	}
	exited := make(chan struct{})
	result := Result{Status: terminated}
	go func() {
		defer close(exited)
		if state, err := command.Wait(); err == nil {
			result.Status = state.ExitCode()
		}
	}()

	cause, yielded := watch(ctx, exited, job.Yield, func() time.Duration { return left() - job.Grace })
	if !terminate(tree, job.Stuck, left) {
		return Result{Cause: Overdue, Abandoned: true}, nil
	}
	<-exited
	result.Cause, result.Yielded = cause, yielded
	return result, nil
}

// RunApart is Run, since job objects already keep several jobs apart.
func RunApart(ctx context.Context, job Job) (Result, error) { return Run(ctx, job) }

// ReapOrphans does nothing: Windows leaves no dead processes to collect.
func ReapOrphans() {}

// watch returns when it is time to end the tree.
func watch(ctx context.Context, exited, yield <-chan struct{}, left func() time.Duration) (_ Cause, yielded bool) {
	for left() > 0 {
		select {
		case <-time.After(clock.Step(0, clock.Instant(left()))):
		case <-ctx.Done():
			return Cancelled, false
		case <-yield:
			return Exited, true
		case <-exited:
			if left() > 0 {
				return Exited, false
			}
		}
	}
	return Overdue, false
}

// newJobObject returns one whose processes die with the last handle to it, and
// so with this process.
func newJobObject() (windows.Handle, error) {
	tree, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(tree, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return 0, errors.Join(err, windows.CloseHandle(tree))
	}
	return tree, nil
}

// startIn keeps the command suspended until it is in the job object, so that it
// can start no child outside it.
func startIn(tree windows.Handle, job Job) (*os.Process, error) {
	command, err := os.StartProcess(job.Path, job.Args, &os.ProcAttr{
		Env:   job.environ(),
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	})
	if err != nil {
		return nil, startError(job.Args[0], err)
	}
	handleErr := command.WithHandle(func(handle uintptr) {
		if err = windows.AssignProcessToJobObject(tree, windows.Handle(handle)); err != nil {
			return
		}
		if status, _, _ := resumeProcess.Call(handle); status != 0 {
			err = windows.NTStatus(status)
		}
	})
	if err = errors.Join(handleErr, err); err != nil {
		_ = command.Kill() // it has not run, and never will
		return nil, fmt.Errorf("cannot put the command in a job object: %w", err)
	}
	return command, nil
}

// terminate waits for the tree's death, or for the deadline if it is stuck.
func terminate(tree windows.Handle, stuck func(string), left func() time.Duration) (dead bool) {
	stuckAt := clock.Now().Add(stuckAfter)
	for told := false; ; time.Sleep(reapEvery) {
		_ = windows.TerminateJobObject(tree, terminated) // a failure shows as a process that stays
		// JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, which x/sys lacks.
		var count struct {
			_      [4]int64
			_      [2]uint32
			active uint32
			_      uint32
		}
		err := windows.QueryInformationJobObject(tree, windows.JobObjectBasicAccountingInformation,
			uintptr(unsafe.Pointer(&count)), uint32(unsafe.Sizeof(count)), nil)
		switch {
		case err == nil && count.active == 0:
			return true
		case told && left() <= 0:
			return false
		case !told && clock.Now() >= stuckAt:
			told = true
			stuck("some of the command's processes")
		}
	}
}
