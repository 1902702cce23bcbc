package fence_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The compiler checks the examples, and so the manual's Go if it is the same.
func TestTheManualsGoIsInTheExamples(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	examples := read("example_test.go") + read("postgres/example_test.go") + read("redis/example_test.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/fencing.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("docs/fencing.md has no Go")
	}
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			if code, _, _ := strings.Cut(line, "//"); !strings.Contains(examples, strings.TrimSpace(code)) {
				t.Errorf("docs/fencing.md has a line that no example compiles: %s", line)
			}
		}
	}
}
