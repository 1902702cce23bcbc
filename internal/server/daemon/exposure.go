package daemon

import (
	"fmt"
	"os"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/registry"
)

// checkExposure refuses, before anything listens, an address beyond loopback
// that would be unprotected. Only a directory that has been used can hold keys,
// and those are checked once it has been read.
func (d *Daemon) checkExposure(endpoints ...endpoint) error {
	i := slices.IndexFunc(endpoints, endpoint.exposed)
	if i < 0 || d.config.Insecure {
		return nil
	}
	d.exposed = &endpoints[i]
	if d.config.TLS.Cert == "" {
		return d.exposed.lacks("--tls-cert, --tls-key and --admin-key-file ('tenure certs' makes certificates)")
	}
	if used, _ := os.ReadDir(d.config.Data); len(used) > 0 {
		return nil
	}
	return d.checkKeys(&registry.Registry{})
}

func (d *Daemon) checkKeys(known *registry.Registry) error {
	if d.exposed != nil && d.config.AdminKey == "" && len(known.Keys) == 0 {
		return d.exposed.lacks("--admin-key-file")
	}
	return nil
}

func (e endpoint) lacks(flags string) error {
	return ConfigError{fmt.Errorf("--%s %s is beyond loopback: give %s, or --insecure if everyone who can reach it is trusted", e.flag, e.typed, flags)}
}
