package dial

import (
	"fmt"
	"strings"
)

// Cause is why a connection was of no use.
type Cause int

// The causes.
const (
	// Other is a connection that broke, or anything else with no cause below.
	Other Cause = iota
	Refused
	TimedOut
	Unreachable
	NotResolved
	// PlainPort is TLS to a port without it, and TLSPort is the reverse.
	PlainPort
	TLSPort
	UnknownAuthority
	WrongHost
	// Expired is also a certificate that is not valid yet.
	Expired
	// BadCertificate is any other fault in the server's certificate.
	BadCertificate
	// CertificateRefused is the server's verdict on the caller's certificate.
	CertificateRefused
	// PeerPort is met by a client, and ClientPort by a node.
	PeerPort
	ClientPort
	// Proxy is one that has no node behind it, or cannot carry the calls.
	Proxy
	NotTenure
)

// AboutCertificates reports whether one side does not accept the other's.
func (c Cause) AboutCertificates() bool { return c >= UnknownAuthority && c <= CertificateRefused }

// Caller is who dials, and so which settings an explanation names.
type Caller struct {
	// peer means that it wants a peer port.
	peer                    bool
	address, authority, own string
	turnOnTLS, turnOffTLS   string
}

// The callers.
var (
	Command = Caller{
		address: "--endpoints", authority: "--tls-ca", own: "--tls-cert",
		turnOnTLS: "give --tls-ca, or https:// in --endpoints", turnOffTLS: "leave out --tls-ca, and any https:// in --endpoints",
	}
	Program = Caller{
		address: "Config.Endpoints", authority: "Config.Files.TLSCA or Config.TLS", own: "Config.Files.TLSCert",
		turnOnTLS: "set Config.TLS or Config.Files.TLSCA", turnOffTLS: "leave out Config.TLS, Config.Files.TLSCA and any https:// in Config.Endpoints",
	}
	Node = Caller{
		peer:    true,
		address: "--cluster, --join or that node's --peer-advertise", authority: "--tls-ca", own: "--tls-cert",
		turnOnTLS: "give every node --tls-cert, --tls-key and --tls-ca, or none", turnOffTLS: "give every node --tls-cert, --tls-key and --tls-ca, or none",
	}
)

// advice says what mends a cause, or nothing if that is not known.
func (c Caller) advice(cause Cause) string {
	switch cause {
	case Refused:
		return "start the node, or correct " + c.address
	case TimedOut, Unreachable:
		return "check the node, the network and its firewalls, or correct " + c.address
	case NotResolved:
		return "check DNS, or correct " + c.address
	case PlainPort:
		return c.turnOffTLS
	case TLSPort:
		return c.turnOnTLS
	case UnknownAuthority:
		return "put the authority that signed it in " + c.authority
	case WrongHost:
		return "use a host that it names in " + c.address + ", or give that node a --tls-cert for this one"
	case Expired:
		return "renew that node's --tls-cert, or correct this host's clock"
	case BadCertificate:
		return "replace that node's --tls-cert"
	case CertificateRefused:
		return "give a current " + c.own + " from an authority that it trusts"
	case PeerPort:
		return "give the address of the node's --listen, not of its --peer-listen, in " + c.address
	case ClientPort:
		return "give the address of the node's --peer-listen, not of its --listen, in " + c.address
	case Proxy:
		return "check the proxy, or give the nodes' own addresses in " + c.address
	case NotTenure:
		return "correct " + c.address
	default:
		return ""
	}
}

// Failure says why a target was of no use. It reads the same each time that the
// cause is the same, so that a caller can tell a repeat from news.
type Failure struct {
	Cause Cause
	// Problem names the address, and Advice the setting that mends it.
	Problem, Advice string
}

func (f *Failure) Error() string {
	if f.Advice == "" {
		return f.Problem
	}
	return fmt.Sprintf("%s (%s)", f.Problem, f.Advice)
}

// Join words several errors as one line, and gives each piece of advice once.
func Join(errs []error) string {
	var parts []string
	said := map[string]bool{}
	for i := len(errs) - 1; i >= 0; i-- {
		text := errs[i].Error()
		if f, ok := errs[i].(*Failure); ok { //nolint:errorlint // What wraps one has more to say.
			if said[f.Advice] {
				text = f.Problem
			}
			said[f.Advice] = true
		}
		parts = append([]string{text}, parts...)
	}
	return strings.Join(parts, "; ")
}
