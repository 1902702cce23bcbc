package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const maxCaptures = 32 // As in Lua itself.

// matcher matches Lua's patterns, and counts its steps. The library's matcher cannot be interrupted, and
// backtracking can take years.
type matcher struct {
	m                *machine
	subject, pattern string
	anchored         bool
	start, end       int // Of the latest match.
	captures         []capture
}

type capture struct {
	start, end int
	open       bool
	position   bool // It is (), which gives a number.
}

func (m *machine) newMatcher(subject, pattern string) *matcher {
	pattern, anchored := strings.CutPrefix(pattern, "^")
	return &matcher{m: m, subject: subject, pattern: pattern, anchored: anchored}
}

// find looks for the first match that starts at from or later.
func (p *matcher) find(from int) bool {
	for p.start = from; p.start <= len(p.subject); p.start++ {
		p.captures = p.captures[:0]
		if found := p.match(p.start, p.pattern, 0); found || p.anchored {
			return found
		}
	}
	return false
}

// resume returns where to look for the next match.
func (p *matcher) resume() int { return max(p.end, p.start+1) }

func (p *matcher) captured() []lua.LValue {
	values := make([]lua.LValue, len(p.captures))
	for i, c := range p.captures {
		switch {
		case c.open:
			p.fail("unfinished capture")
		case c.position:
			values[i] = lua.LNumber(c.start + 1)
		default:
			values[i] = p.m.text(p.subject[c.start:c.end])
		}
	}
	return values
}

// results returns the captures, or the whole match if the pattern has none.
func (p *matcher) results() []lua.LValue {
	if len(p.captures) == 0 {
		return []lua.LValue{p.m.text(p.subject[p.start:p.end])}
	}
	return p.captured()
}

func (p *matcher) fail(reason string) { p.m.state.RaiseError("malformed pattern (%s)", reason) }

// match reports whether the rest of the pattern matches at an offset, and if so sets p.end.
func (p *matcher) match(at int, rest string, depth int) bool {
	if depth > maxCallDepth {
		p.m.abort(pastLimit("%d repetitions in a pattern", maxCallDepth))
	}
	for ok := true; ok; {
		p.m.step(1)
		switch {
		case rest == "" || rest == "$":
			p.end = at
			return rest == "" || at == len(p.subject)
		case rest[0] == '(':
			return p.openCapture(at, rest[1:], depth+1)
		case rest[0] == ')':
			return p.closeCapture(at, rest[1:], depth+1)
		case strings.HasPrefix(rest, "%b"):
			at, ok = p.balanced(at, rest[2:])
			rest = rest[4:]
		case strings.HasPrefix(rest, "%f["):
			var set string
			set, rest = p.cutClass(rest[2:])
			ok = !p.inClass(p.byteAt(at-1), set) && p.inClass(p.byteAt(at), set)
		case len(rest) > 1 && rest[0] == '%' && isDigit(rest[1]):
			at, ok = p.backReference(at, int(rest[1])-'1')
			rest = rest[2:]
		default:
			var class string
			if class, rest = p.cutClass(rest); rest != "" && strings.Contains("?*+-", rest[:1]) {
				return p.repetition(at, class, rest[0], rest[1:], depth+1)
			}
			at, ok = at+1, p.accepts(at, class)
		}
	}
	return false
}

func (p *matcher) repetition(at int, class string, operator byte, rest string, depth int) bool {
	if operator == '-' {
		for ; !p.match(at, rest, depth); at++ {
			if !p.accepts(at, class) {
				return false
			}
		}
		return true
	}
	end := at
	for (operator != '?' || end == at) && p.accepts(end, class) {
		end++
	}
	if operator == '+' {
		at++
	}
	for ; end >= at; end-- {
		if p.match(end, rest, depth) {
			return true
		}
	}
	return false
}

func (p *matcher) openCapture(at int, rest string, depth int) bool {
	count := len(p.captures)
	if count == maxCaptures {
		p.fail("too many captures")
	}
	rest, position := strings.CutPrefix(rest, ")")
	p.captures = append(p.captures, capture{start: at, end: at, open: !position, position: position})
	if p.match(at, rest, depth) {
		return true
	}
	p.captures = p.captures[:count]
	return false
}

func (p *matcher) closeCapture(at int, rest string, depth int) bool {
	for i := len(p.captures) - 1; i >= 0; i-- {
		if p.captures[i].open {
			p.captures[i].end, p.captures[i].open = at, false
			found := p.match(at, rest, depth)
			p.captures[i].open = !found
			return found
		}
	}
	p.fail("')' closes nothing")
	return false
}

func (p *matcher) backReference(at, index int) (end int, ok bool) {
	if index < 0 || index >= len(p.captures) || p.captures[index].open {
		p.fail("invalid capture index")
	}
	text := p.subject[p.captures[index].start:p.captures[index].end]
	p.m.step(len(text) / 64)
	return at + len(text), strings.HasPrefix(p.subject[at:], text)
}

func (p *matcher) balanced(at int, pair string) (end int, ok bool) {
	if len(pair) < 2 {
		p.fail("'%b' needs two characters")
	}
	if !strings.HasPrefix(p.subject[at:], pair[:1]) {
		return 0, false
	}
	for open, i := 1, at+1; i < len(p.subject); i++ {
		p.m.step(1)
		switch p.subject[i] {
		case pair[1]:
			if open--; open == 0 {
				return i + 1, true
			}
		case pair[0]:
			open++
		}
	}
	return 0, false
}

// cutClass splits off what matches one byte: a literal, a dot, an escape or a set in brackets.
func (p *matcher) cutClass(pattern string) (class, rest string) {
	switch pattern[0] {
	case '%':
		if len(pattern) == 1 {
			p.fail("ends with '%'")
		}
		return pattern[:2], pattern[2:]
	case '[':
		first := len(pattern) - len(strings.TrimPrefix(pattern[1:], "^"))
		for i := first; i < len(pattern); i++ {
			if pattern[i] == '%' {
				i++
			} else if pattern[i] == ']' && i > first {
				p.m.step(i / 8)
				return pattern[:i+1], pattern[i+1:]
			}
		}
		p.fail("missing ']'")
	}
	return pattern[:1], pattern[1:]
}

// byteAt returns zero outside the subject.
func (p *matcher) byteAt(at int) byte {
	if at < 0 || at >= len(p.subject) {
		return 0
	}
	return p.subject[at]
}

func (p *matcher) accepts(at int, class string) bool {
	return at < len(p.subject) && p.inClass(p.subject[at], class)
}

func (p *matcher) inClass(c byte, class string) bool {
	p.m.step(1 + len(class)/8)
	switch class[0] {
	case '.':
		return true
	case '%':
		return inNamedClass(c, class[1])
	case '[':
		set, negated := strings.CutPrefix(class[1:len(class)-1], "^")
		return inSet(c, set) != negated
	}
	return c == class[0]
}

func inSet(c byte, set string) (found bool) {
	for set != "" && !found {
		switch {
		case len(set) > 1 && set[0] == '%':
			found, set = inNamedClass(c, set[1]), set[2:]
		case len(set) > 2 && set[1] == '-':
			found, set = set[0] <= c && c <= set[2], set[3:]
		default:
			found, set = c == set[0], set[1:]
		}
	}
	return found
}

// namedClasses gives the set for each of %a, %c and so on. A capital letter means the opposite.
var namedClasses = [256]string{
	'a': "a-zA-Z", 'c': "\x00-\x1f\x7f", 'd': "0-9", 'l': "a-z", 'p': "!-/:-@[-`{-~",
	's': spaces, 'u': "A-Z", 'w': "a-zA-Z0-9", 'x': "0-9a-fA-F", 'z': "\x00",
}

func inNamedClass(c, name byte) bool {
	if set := namedClasses[name]; set != "" {
		return inSet(c, set)
	}
	if set := namedClasses[name+('a'-'A')]; set != "" {
		return !inSet(c, set)
	}
	return c == name
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
