package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Every now in this file is the server's, so a wrong clock on this host changes no answer.

func jobTable(jobs []*tenurev1.Job, now time.Time) [][]string {
	rows := [][]string{{"NAME", "SCHEDULE", "ZONE", "STATE", "SUCCEEDED", "FAILED", "TOOK", "HOST", "NEXT"}}
	for _, j := range jobs {
		latest := latestRun(j)
		rows = append(rows, []string{
			j.GetName(), j.GetSchedule().GetExpression(), j.GetSchedule().GetTimeZone(), jobState(j),
			ago(j.GetLastSuccess().GetEndedAt(), now), ago(j.GetLastFailure().GetEndedAt(), now),
			roughly(latest.GetDuration()), latest.GetHolder(), ahead(j.GetNextAt(), now),
		})
	}
	return rows
}

func latestRun(j *tenurev1.Job) *tenurev1.JobRun {
	if j.GetFailing() {
		return cmp.Or(j.GetRunning(), j.GetLastFailure())
	}
	return cmp.Or(j.GetRunning(), j.GetLastSuccess())
}

func jobState(j *tenurev1.Job) string {
	var words []string
	if j.GetRunning() != nil {
		words = append(words, "running")
	}
	if j.GetFailing() {
		words = append(words, "failing")
	}
	if j.GetLate() {
		words = append(words, toTheSecond(j.GetLateness().AsDuration())+" late")
	}
	return cmp.Or(strings.Join(words, ", "), "ok")
}

func jobFacts(j *tenurev1.Job, now time.Time) [][]string {
	schedule := j.GetSchedule()
	rows := [][]string{{"name", j.GetName()}, {"schedule", schedule.GetExpression() + " in " + schedule.GetTimeZone()}}
	if schedule != nil && schedule.Retries != nil {
		rows = append(rows, []string{"retries", fmt.Sprint(schedule.GetRetries())})
	}
	rows = append(rows, []string{"state", jobState(j)})
	if run := j.GetRunning(); run != nil {
		rows = append(rows, []string{"running", fmt.Sprintf("since %s (%s), on %s", localTime(run.GetStartedAt()), ago(run.GetStartedAt(), now), hostOf(run))})
	}
	next := "never"
	if at := j.GetNextAt(); at != nil {
		next = fmt.Sprintf("%s (%s)", localTime(at), ahead(at, now))
	}
	return append(rows, []string{"succeeded", endedRun(j.GetLastSuccess(), now)}, []string{"failed", endedRun(j.GetLastFailure(), now)}, []string{"next", next})
}

func hostOf(run *tenurev1.JobRun) string { return cmp.Or(run.GetHolder(), "an unnamed host") }

func endedRun(run *tenurev1.JobRun, now time.Time) string {
	if run == nil {
		return "never"
	}
	text := fmt.Sprintf("%s (%s), on %s, after %s", localTime(run.GetEndedAt()), ago(run.GetEndedAt(), now), hostOf(run), roughly(run.GetDuration()))
	if end := unusualEnd(run); end != "" {
		text += "; " + end
	}
	if run.GetNote() != "" {
		text += "; note: " + run.GetNote()
	}
	return text
}

// unusualEnd is empty for a run that is going on, or that its host released.
func unusualEnd(run *tenurev1.JobRun) string {
	if run.GetEnd() == "released" {
		return ""
	}
	return run.GetEnd()
}

// recentRunTable is newest first, as history is.
func recentRunTable(j *tenurev1.Job) [][]string {
	rows := [][]string{{"SCHEDULED", "OUTCOME", "ATTEMPT", "HOST", "STARTED", "TOOK", "END"}}
	for _, run := range slices.Backward(j.GetRecent()) {
		var attempt string
		if run.GetAttempt() > 0 {
			attempt = fmt.Sprint(run.GetAttempt())
		}
		rows = append(rows, []string{
			localTime(run.GetScheduledAt()), run.GetOutcome(), attempt, run.GetHolder(), localTime(run.GetStartedAt()), roughly(run.GetDuration()), unusualEnd(run),
		})
	}
	return withoutUnused(rows, "END")
}

func ago(t *timestamppb.Timestamp, now time.Time) string {
	if t == nil {
		return ""
	}
	return toTheSecond(now.Sub(t.AsTime())) + " ago"
}

func ahead(t *timestamppb.Timestamp, now time.Time) string {
	if t == nil {
		return ""
	}
	return "in " + toTheSecond(t.AsTime().Sub(now))
}

func toTheSecond(d time.Duration) string { return humantime.Roughly(max(d, 0).Round(time.Second)) }
