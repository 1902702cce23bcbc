package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	// scheduleField is a word that no command begins with, but a schedule may end with.
	scheduleField = regexp.MustCompile(`^[*?\d][*\d,/-]*$`)
	background    = regexp.MustCompile(`[^\\&]&$`)
	continued     = regexp.MustCompile(`(^|[^\\])\\$`)
)

// checkCommand refuses what the shell would take, but would not do as it is meant when its time came.
func checkCommand(command string) error {
	words := strings.Fields(command)
	key, _, _ := strings.Cut(words[0], "=")
	switch {
	case words[0] == "root":
		return errors.New("there is no column for a user: leave out root, since jobs run as the user of tenure cron")
	case scheduleField.MatchString(words[0]):
		return fmt.Errorf("the command begins with %.40q: put the whole schedule before name=", words[0])
	case key == "CRON_TZ":
		return errors.New("CRON_TZ= would be only a variable of the command here: write time-zone=")
	case continued.MatchString(command):
		return errors.New(`a command cannot go on in the next line: leave out the \ and join them`)
	case background.MatchString(command) && !strings.Contains(command, " #"):
		return errors.New("leave out the last &: the run would succeed at once, and its work be killed")
	}
	return nil
}

// doubtsOf tells what a command may not mean, though it could.
func doubtsOf(command string) (doubts []string) {
	if strings.Count(command, "%") > strings.Count(command, `\%`) {
		doubts = append(doubts, `% is passed to the shell, where Vixie cron would end the command: write \% if that is meant`)
	}
	words := strings.Fields(command)
	if key, _, found := strings.Cut(words[len(words)-1], "="); found && key != "name" && setters[key] != nil {
		doubts = append(doubts, key+"= is passed to the command: put it before the command if it is the job's option")
	}
	return doubts
}
