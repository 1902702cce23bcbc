// Package script runs the Lua scripts of Redis clients, within limits, and with no reach beyond the commands that
// the caller answers.
package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"sync"
)

// A lock library has a handful of scripts. Clients load a script again when told that it is unknown.
const (
	maxCachedScripts = 1000
	maxCachedBytes   = 16 << 20
)

// Cache keeps the compiled scripts that were used most recently. It is safe for concurrent use.
type Cache struct {
	mu     sync.Mutex
	bySHA  map[string]*list.Element
	recent list.List // Of *Script, the most recently used first.
	bytes  int
}

// NewCache returns an empty cache.
func NewCache() *Cache { return &Cache{bySHA: map[string]*list.Element{}} }

// Load finds or compiles a script. The error's text is what follows "ERR " in the reply.
func (c *Cache) Load(source string) (*Script, error) {
	sha := sha1Hex(source)
	if s := c.Find(sha); s != nil {
		return s, nil
	}
	s, err := compile(source, sha)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySHA[sha] == nil {
		c.bySHA[sha] = c.recent.PushFront(s)
		c.bytes += s.bytes
	}
	for len(c.bySHA) > maxCachedScripts || c.bytes > maxCachedBytes {
		oldest := c.recent.Remove(c.recent.Back()).(*Script)
		delete(c.bySHA, oldest.sha)
		c.bytes -= oldest.bytes
	}
	return s, nil
}

// Find returns the script with this digest, in any letter case, or nil.
func (c *Cache) Find(sha string) *Script {
	sha = strings.ToLower(sha)
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.bySHA[sha]
	if e == nil {
		return nil
	}
	c.recent.MoveToFront(e)
	return e.Value.(*Script)
}

// Flush forgets every script.
func (c *Cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.bySHA)
	c.recent.Init()
	c.bytes = 0
}

func sha1Hex(s string) string {
	sum := sha1.Sum([]byte(s))
	return hex.EncodeToString(sum[:])
}
