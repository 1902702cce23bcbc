package script

import (
	"fmt"
	"strings"
	"testing"
)

func load(t *testing.T, c *Cache, source string) *Script {
	t.Helper()
	s, err := c.Load(source)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAScriptIsFoundByItsDigestUntilAFlush(t *testing.T) {
	const sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
	c := NewCache()
	s := load(t, c, "return 1")
	if s.SHA() != sha || c.Find(strings.ToUpper(sha)) != s || load(t, c, "return 1") != s {
		t.Errorf("%s is not found again", s.SHA())
	}
	if s.ReadOnly() || !load(t, c, "#!lua flags=no-writes\nreturn 1").ReadOnly() {
		t.Error("the flag no-writes is misread")
	}
	if c.Flush(); c.Find(sha) != nil || c.bytes != 0 {
		t.Error("a script outlived a flush")
	}
}

func TestAFullCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	for body, count := range map[string]int{
		"": maxCachedScripts,
		"return {" + strings.Repeat("function()end,", maxFunctions) + "}": 15, // Each compiles to over 1 MiB.
	} {
		c := NewCache()
		used, unused := load(t, c, "return 1"), load(t, c, "return 2")
		for i := range count - 1 {
			c.Find(used.SHA())
			load(t, c, fmt.Sprintf("%s -- %d", body, i))
		}
		if c.Find(used.SHA()) == nil || c.Find(unused.SHA()) != nil {
			t.Errorf("after %d scripts, the wrong ones are kept", count)
		}
	}
}
