package certs

import (
	"fmt"
	"net"
	"regexp"
	"strings"
)

const authorityFile = "ca"

// Host is the names and addresses by which one node is reached.
type Host struct {
	file      string
	dnsNames  []string
	addresses []net.IP
}

var dnsName = regexp.MustCompile(`^(\*\.)?[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*$`)

// ParseHost reads one node's DNS names and IP addresses, separated by commas.
// The first names its files.
func ParseHost(list string) (Host, error) {
	var host Host
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(name)), ".")
		if name == "" {
			continue
		}
		if address := net.ParseIP(name); address != nil {
			host.addresses = append(host.addresses, address)
		} else if dnsName.MatchString(name) {
			host.dnsNames = append(host.dnsNames, name)
		} else {
			return Host{}, fmt.Errorf("host %q is neither a DNS name nor an IP address: give one with no scheme or port, such as n1.example.com or 10.0.0.1", name)
		}
		if host.file == "" {
			host.file = strings.NewReplacer("*", "_", ":", "_").Replace(name)
		}
	}
	switch host.file {
	case "":
		return Host{}, fmt.Errorf("host %q is empty: give a DNS name or an IP address", list)
	case authorityFile:
		return Host{}, fmt.Errorf("host %q would share its files with the authority: put another of its names first", list)
	}
	return host, nil
}
