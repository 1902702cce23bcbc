package debian

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

const enabledLink = "etc/systemd/system/multi-user.target.wants/tenure.service"

// systemctl stands in for the real one, with a file for a running unit.
const systemctl = `#!/bin/sh
cd "$DPKG_ROOT"
case " $* " in
*" is-enabled "*) if [ -L ` + enabledLink + ` ]; then echo enabled; else echo disabled; fi ;;
*" is-active "*) [ -e running ] ;;
*" restart "*) echo started >>running ;;
*" stop "*) rm -f running ;;
*" daemon-reload "*) ;;
*) echo "unexpected: systemctl $*" >&2; exit 1 ;;
esac
`

// host is a scratch root in which Debian's real helpers run.
type host struct {
	t    *testing.T
	root string
}

func newHost(t *testing.T) host {
	testenv.Need(t, "deb-systemd-helper", "init-system-helpers")
	h := host{t, t.TempDir()}
	unit, err := os.ReadFile("tenure.service")
	h.check(err)
	h.write("usr/lib/systemd/system/tenure.service", string(unit))
	h.write("run/systemd/system/booted", "")
	h.write("stubs/systemctl", systemctl)
	h.write("stubs/getent", "#!/bin/sh\n") // The user exists.
	return h
}

func (h host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h host) write(name, text string) {
	path := filepath.Join(h.root, name)
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.WriteFile(path, []byte(text), 0o755))
}

// dpkg runs scripts, each given with its arguments.
func (h host) dpkg(calls ...string) {
	h.t.Helper()
	for _, call := range calls {
		cmd := exec.Command("sh", strings.Fields(call)...)
		cmd.Env = []string{"DPKG_ROOT=" + h.root, "DPKG_MAINTSCRIPT_PACKAGE=tenure", "PATH=" + h.root + "/stubs:/usr/bin:/bin"}
		if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "unexpected") {
			h.t.Fatalf("%s: %v\n%s", call, err, out)
		}
	}
}

// enableNow is the admin's `systemctl enable --now`.
func (h host) enableNow() {
	link := filepath.Join(h.root, enabledLink)
	h.check(os.MkdirAll(filepath.Dir(link), 0o755))
	h.check(os.Symlink("/usr/lib/systemd/system/tenure.service", link))
	h.write("running", "started\n")
}

// want checks the unit. It has been started so many times since it last stopped.
func (h host) want(after string, enabled bool, starts int) {
	h.t.Helper()
	_, err := os.Lstat(filepath.Join(h.root, enabledLink))
	running, _ := os.ReadFile(filepath.Join(h.root, "running"))
	if got := strings.Count(string(running), "started"); (err == nil) != enabled || got != starts {
		h.t.Errorf("after %s: enabled is %v with %d starts; want %v with %d", after, err == nil, got, enabled, starts)
	}
}

var (
	upgrade = []string{"prerm upgrade 2", "postrm upgrade 2", "postinst configure 1"}
	remove  = []string{"prerm remove", "postrm remove"}
)

func TestTheAdminsChoiceOutlastsAllButAPurge(t *testing.T) {
	h := newHost(t)
	h.dpkg("postinst configure")
	h.want("an install", false, 0)
	h.dpkg(upgrade...)
	h.want("an upgrade on a client", false, 0)
	h.enableNow()
	h.dpkg(upgrade...)
	h.want("an upgrade on a server", true, 2)
	h.dpkg(remove...)
	h.want("a removal", true, 0)
	h.dpkg("postinst configure 2")
	h.want("a reinstall", true, 1)
	h.dpkg(append(remove, "postrm purge")...)
	h.want("a purge", false, 0)
}

func TestPolicyIsHonoured(t *testing.T) {
	h := newHost(t)
	h.dpkg("postinst configure")
	h.enableNow()
	h.write("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
	h.dpkg(append(upgrade, remove...)...)
	h.want("an upgrade and a removal that may not touch services", true, 1)
}
