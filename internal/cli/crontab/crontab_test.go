package crontab

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const sample = `# Nightly work.
PATH=/usr/bin:/bin
0 3 * * *  name=report  /opt/report --day "$(date +\%F)" # to the shell

GREETING = ' hello '
SHELL=/bin/bash
CRON_TZ=Europe/Paris
*/10 * * * * Mon-Fri  retries=2 name="team a/sync" missed=run ttl=30s grace=5s max-runtime=1h  MODE=fast sync name=x
@daily name=tidy time-zone=Asia/Tokyo retries=0 tidy
`

func describe(t *testing.T, text string) (jobs []string) {
	t.Helper()
	file, err := Parse([]byte(text))
	if err != nil || len(file.Warnings) > 0 {
		t.Fatal(err, file.Warnings)
	}
	for _, j := range file.Jobs {
		jobs = append(jobs, fmt.Sprintf("%d %+v [%s] %s %s [%s] %q", j.Line, j.Options, j.Schedule, j.Schedule.Zone(), j.Shell, j.Command, j.Env))
	}
	return jobs
}

func TestEachJobHasWhatTheLinesAboveItSet(t *testing.T) {
	const env = `["PATH=/usr/bin:/bin" "GREETING= hello " "SHELL=/bin/bash"]`
	want := []string{
		`3 {Name:report TimeZone: Retries:-1 MakeUp:false TTL:10s Grace:2s MaxRuntime:0s} [0 3 * * *] UTC /bin/sh [/opt/report --day "$(date +%F)" # to the shell] ["PATH=/usr/bin:/bin"]`,
		`8 {Name:team a/sync TimeZone:Europe/Paris Retries:2 MakeUp:true TTL:30s Grace:5s MaxRuntime:1h0m0s} [*/10 * * * * mon-fri] Europe/Paris /bin/bash [MODE=fast sync name=x] ` + env,
		`9 {Name:tidy TimeZone:Asia/Tokyo Retries:0 MakeUp:false TTL:10s Grace:2s MaxRuntime:0s} [@daily] Asia/Tokyo /bin/bash [tidy] ` + env,
	}
	for saved, text := range map[string]string{
		"plainly":          sample,
		"on Windows":       "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"with returns":     strings.ReplaceAll(sample, "\n", "\r"),
		"with no last end": strings.TrimSpace(sample),
		"with margins":     strings.ReplaceAll(sample, "\n", " \t\n  "),
		"with tabs":        strings.ReplaceAll(sample, "  ", "\t"),
		"from a web page":  strings.ReplaceAll(sample, "  ", "\u00a0"),
		"with Latin-1":     strings.ReplaceAll(sample, "work", "caf\xe9"),
	} {
		if got := describe(t, text); !slices.Equal(got, want) {
			t.Errorf("saved %s:\n%s", saved, strings.Join(got, "\n"))
		}
	}
}

func TestAWrongLineIsNamedWithItsCause(t *testing.T) {
	for line, want := range map[string]string{
		"0 3 * * * /opt/report":                   "the job has no name",
		"0 3 * * * name = a run":                  "the job has no name",
		"0 3 * * * A=1 run name=a":                "name= must come before the command",
		"0 3 * * * root name=a run":               `if "root" is a user, leave it out`,
		"@daily /opt/run --all name=a":            "if it is the command, put it after name=",
		"17 *\t* * *\tname=a\troot\tcd / && run":  "there is no column for a user",
		"0 0 3 * * name=a 1-5 run":                "put the whole schedule before name=",
		"@daily name=a CRON_TZ=Asia/Tokyo run":    "write time-zone=",
		"@daily name=a nohup run >log 2>&1 &":     "leave out the last &",
		`@daily name=a run\`:                      "cannot go on in the next line",
		"cron_tz=Asia/Tokyo":                      "write CRON_TZ in capitals",
		"export\tA=1":                             "leave out export",
		"0 25 * * * name=a run":                   `the hour is "25"`,
		"@reboot name=a run":                      "@reboot names no time",
		"@daily name=first run":                   `the name "first" is taken by line 1`,
		"@daily name=a#1 run":                     "contains #",
		"@daily name= a run":                      "name= has no value",
		"@daily name=a, retries=1 run":            "stray quote or comma",
		`@daily name="a b run`:                    "stray quote or comma",
		"@daily name=a":                           "has no command",
		"@daily name=a # run":                     "has no command",
		`@daily name=a run \`:                     "cannot go on in the next line",
		"@daily name=a retrys=1 run":              `"retrys" is not an option`,
		"@daily name=a Retries=1 run":             `"Retries" is not an option`,
		"@daily name=a --retries=1 run":           `"--retries" is not an option`,
		"@daily name=a --retries 1 run":           "write retries=VALUE",
		"@daily name=a retries = 1 run":           "write retries=VALUE",
		"@daily name=a retries=-1 run":            "give 0 or more",
		"@daily name=a retries=1 retries=2 run":   "given twice",
		"@daily name=a missed=all run":            "give skip or run",
		"@daily name=a ttl=1ms run":               "give 100ms to 30 days",
		"@daily name=a grace=1m run":              "grace",
		"@daily name=a max-runtime=soon run":      "max-runtime:",
		"@daily name=a time-zone=Mars run":        `time zone "Mars" is not known`,
		"@daily name=a echo caf\xe9":              "not UTF-8",
		"CRON_TZ=Mars":                            `time zone "Mars" is not known`,
		"name=a @daily run":                       "name= is out of place",
		"retries=2":                               "retries= is out of place",
		"TZ=Europe/Paris 0 3 * * * name=a report": "TZ= is out of place",
		"export A=1":                              "leave out export",
	} {
		_, err := Parse([]byte("@daily name=first run\n" + line))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestAWholeFileIsRefused(t *testing.T) {
	var many strings.Builder
	for i := range MaxJobs + 1 {
		fmt.Fprintf(&many, "@daily name=%d run\n", i)
	}
	for text, want := range map[string]string{
		"\n":                            "the file is empty",
		"\xff\xfe#\x00\n\x00":           "save it as UTF-8",
		strings.Repeat("#", MaxBytes+1): "limit of 1 MiB",
		many.String():                   "line 1001: there are more jobs than the limit",
		"bad\n#\nbad":                   "\nline 3: ",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %s", text, err, want)
		}
	}
}

func TestWhatMaySurpriseIsWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		"@daily name=a date +%F":                "% is passed to the shell",
		"TENURE_ENDPOINTS=n1:7420":              "only for the commands",
		"MAILTO=ops":                            "no mail is sent",
		"PATH=/opt:$PATH":                       "not expanded in PATH",
		`PATH="${PATH}:/opt"`:                   "not expanded in PATH",
		"LOG=$HOME/log":                         "not expanded in LOG",
		"PATH=/bin:~/bin":                       "not expanded in PATH",
		"@daily name=a run retries=2":           "retries= is passed to the command",
		"@daily name=a run\nCRON_TZ=Asia/Tokyo": "only for the jobs below it",
		"A=1 # one":                             "part of A",
		"TZ=Europe/Paris\n@daily name=a run":    "the schedule is in UTC",
	} {
		if file, err := Parse([]byte(text)); err != nil || len(file.Warnings) != 1 || !strings.Contains(file.Warnings[0].Text, want) {
			t.Errorf("%q: got %v, %v, want %s", text, file.Warnings, err, want)
		}
	}
}

func TestWhatOnlyLooksLikeASlipIsTaken(t *testing.T) {
	describe(t, `SECRET='$ECRET'
@daily name=a 7z a all.7z /data
@daily name=b one & two & wait
@daily name=c run >log 2>&1
@daily name=d echo \&
@daily name=e find /tmp -exec rm {} \;
@daily name=f rootless run`)
}

func TestAJobKeepsItsTermsWhereverItStandsAndWhateverItRuns(t *testing.T) {
	job := func(text string) Job {
		file, err := Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return file.Jobs[0]
	}
	first := job("@daily name=a run")
	if !first.SameTerms(job("A=1\n@DAILY  name=a ttl=10s max-runtime=1h walk")) {
		t.Error("a job with a new place and command counts as changed")
	}
	for _, text := range []string{"@hourly name=a run", "@daily name=a retries=1 run", "CRON_TZ=Asia/Tokyo\n@daily name=a run"} {
		if first.SameTerms(job(text)) {
			t.Errorf("%q counts as unchanged", text)
		}
	}
}
