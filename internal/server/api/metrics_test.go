package api_test

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/apitest"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestMetricsAreDocumentedAndAlertsUseThem(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{nodes: 2, secure: true})
	leader, _ := c.roles()
	a := c.callAs(leader, c.key)
	a.MustAcquire("secret-name", "A")
	runJob(a, nightly("report", "A", time.Time{}), "succeeded")
	var scrape string
	testenv.Eventually(t, "a grant, a job and a peer's clock to show", func() bool {
		scrape = a.Request(http.MethodGet, "/metrics", "").Body
		return strings.Contains(scrape, "tenure_member_clock_offset_seconds{") && strings.Contains(scrape, "\ntenure_leases 1\n") &&
			strings.Contains(scrape, `name="report"`)
	})
	if strings.Contains(scrape, "secret-name") {
		t.Error("a lease's name is in the metrics")
	}
	page, err := os.ReadFile("../../../docs/monitoring.md")
	apitest.Check(t, err)
	for _, m := range regexp.MustCompile(`# TYPE tenure_(\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(string(page), "`"+m[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", m[1])
		}
	}
	const rulesFile = "../../../deploy/alerts.yml"
	rules, err := os.ReadFile(rulesFile)
	apitest.Check(t, err)
	for _, name := range regexp.MustCompile(`tenure_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(scrape, "# TYPE "+name+" ") {
			t.Errorf("an alert uses %s, which the server does not have", name)
		}
	}
	promtool := testenv.Need(t, "promtool", "prometheus")
	lint := exec.Command(promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(scrape + "\n")
	for _, cmd := range []*exec.Cmd{lint, exec.Command(promtool, "check", "rules", rulesFile)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd, err, out)
		}
	}
}
