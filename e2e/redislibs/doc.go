// Package redislibs has no code: its tests run Redis lock libraries, unmodified, against a real cluster.
// It is a module of its own, so that nobody else depends on them.
package redislibs
