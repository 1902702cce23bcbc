package daemon

import (
	"crypto/tls"
	"net"
	"net/http"

	"github.com/tenure-lease/tenure/internal/server/redis"
)

// listenForRedis opens the Redis port, whose connections count with the client port's.
func (d *Daemon) listenForRedis(e endpoint, config *tls.Config) error {
	listener, err := e.listen()
	if err != nil {
		return err
	}
	limit := d.clients.connections
	d.redis = redis.Start(redis.Config{
		Listener: listener, TLS: config, Gate: d.gate, Version: d.config.Version, Log: d.config.Log,
		Seat: func(conn net.Conn) redis.Seat { return redisSeat{limit, limit.add(conn)} },
	})
	return nil
}

// RedisAddr returns the address of the Redis port, if there is one.
func (d *Daemon) RedisAddr() string {
	if d.redis == nil {
		return ""
	}
	return d.redis.Addr().String()
}

type redisSeat struct {
	limit *connectionLimit
	conn  *connection
}

func (s redisSeat) Busy() error {
	if !s.limit.admit(s.conn) {
		return s.limit.quota.refusal
	}
	s.limit.changed(s.conn.Conn, http.StateActive)
	return nil
}

func (s redisSeat) Idle()  { s.limit.changed(s.conn.Conn, http.StateIdle) }
func (s redisSeat) Leave() { s.limit.changed(s.conn.Conn, http.StateClosed) }
