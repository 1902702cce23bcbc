package deploy

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestEachAlertFires(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	cases, err := os.ReadFile("alerts_test.yml")
	if err != nil {
		t.Fatal(err)
	}
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(cases), `alertname="`+alert[1]+`"`) {
			t.Errorf("no case in alerts_test.yml expects %s", alert[1])
		}
	}
	if out, err := exec.Command(testenv.Need(t, "promtool", "prometheus"), "test", "rules", "alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
