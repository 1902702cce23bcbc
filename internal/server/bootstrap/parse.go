package bootstrap

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tenure-lease/tenure/internal/core/registry"
)

// maxFounders is the registry's limit on members.
const maxFounders = 15

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{0,253}$`)
)

// CheckName checks a node's name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.80q is not a node's name: give up to 63 letters, digits, dots, dashes and underscores, such as n1", name)
	}
	return nil
}

// ParseListen reads host:port, or a URL, as an address to listen on.
func ParseListen(typed string) (string, error) {
	addr := strings.TrimSuffix(strings.TrimSpace(typed), "/")
	for _, scheme := range []string{"http://", "https://", "redis://", "rediss://"} {
		addr = strings.TrimPrefix(addr, scheme)
	}
	host, port, splitErr := net.SplitHostPort(addr)
	_, portErr := strconv.ParseUint(port, 10, 16)
	_, ipErr := netip.ParseAddr(host)
	if splitErr != nil || portErr != nil || ipErr != nil && !hostPattern.MatchString(host) {
		return "", fmt.Errorf("%.300q is not an address: give host:port, such as 127.0.0.1:7420", typed)
	}
	return addr, nil
}

// ParseAddr reads an address at which others can reach a node.
func ParseAddr(typed string) (string, error) {
	addr, err := ParseListen(typed)
	if err == nil && (IsWildcard(addr) || strings.HasSuffix(addr, ":0")) {
		return "", fmt.Errorf("nobody can connect to %q: give a host and a port", typed)
	}
	return addr, err
}

// IsWildcard reports whether addr stands for every interface.
func IsWildcard(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// items splits lists at commas and white space.
func items(typed []string) []string {
	return strings.FieldsFunc(strings.Join(typed, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// ParseAddrs reads lists of addresses.
func ParseAddrs(typed []string) (addrs []string, err error) {
	addrs = items(typed)
	for i := range addrs {
		if addrs[i], err = ParseAddr(addrs[i]); err != nil {
			return nil, err
		}
	}
	return addrs, nil
}

// ParseFounders reads lists of name=address, and sorts them by name.
func ParseFounders(typed []string) ([]registry.Member, error) {
	var founders []registry.Member
	for _, item := range items(typed) {
		name, addr, ok := strings.Cut(item, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not name=address: give a list such as n1=10.0.0.1:7421,n2=10.0.0.2:7421,n3=10.0.0.3:7421", item)
		}
		addr, err := ParseAddr(addr)
		if err := cmp.Or(CheckName(name), err); err != nil {
			return nil, err
		}
		for _, m := range founders {
			if m.Name == name || m.PeerAddr == addr {
				return nil, fmt.Errorf("%s=%s and %s overlap: give each node its own name and address", m.Name, m.PeerAddr, item)
			}
		}
		founders = append(founders, registry.Member{Name: name, PeerAddr: addr})
	}
	if len(founders) > maxFounders {
		return nil, fmt.Errorf("%d nodes are listed: the limit is %d, and 3 or 5 are usual", len(founders), maxFounders)
	}
	slices.SortFunc(founders, func(a, b registry.Member) int { return cmp.Compare(a.Name, b.Name) })
	return founders, nil
}
