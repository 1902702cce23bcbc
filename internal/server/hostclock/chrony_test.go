package hostclock

import (
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func TestChronyBoundAndThePollOfTheChosenSource(t *testing.T) {
	host := &tenurev1.HostClock{}
	parseChrony(`C0000201,192.0.2.1,3,1798230000.1,-0.001,0.0,0.0,-0.1,0.0,0.1,0.020,0.003,64.2,Normal
^,*,192.0.2.1,2,6,377,12,0.0,0.0,0.01
^,+,192.0.2.2,2,10,377,12,0.0,0.0,0.01
`, host)
	if host.GetChronyErrorBound().AsDuration() != 14*time.Millisecond || host.GetPollInterval().AsDuration() != 64*time.Second {
		t.Errorf("got %v, want a bound of 1+3+20/2 ms and a poll of 64 s", host)
	}
}

func TestWithoutChronyEverythingIsUnknown(t *testing.T) {
	host := &tenurev1.HostClock{}
	describeChrony(t.Context(), host, filepath.Join(t.TempDir(), "chronyc"))
	parseChrony("506 Cannot talk to daemon\n", host)
	if proto.Size(host) != 0 {
		t.Errorf("got %v", host)
	}
}
