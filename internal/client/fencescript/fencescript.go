// Package fencescript holds the text of the fences that run inside other
// servers, so that printing it links no database driver.
package fencescript

import _ "embed"

// Postgres is SQL that installs the PostgreSQL fence.
//
//go:embed postgres.sql
var Postgres string

// RedisGuard is Lua that returns an error unless ARGV[1] is a current token for
// the mark at KEYS[1]. Whatever is appended to it is fenced.
//
//go:embed guard.lua
var RedisGuard string

//go:embed command.lua
var redisCommand string

// Redis is a Lua script that runs one fenced command.
var Redis = RedisGuard + "\n" + redisCommand
