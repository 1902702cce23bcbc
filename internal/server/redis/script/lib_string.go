package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// stringLibrary replaces the library's own, which bounds nothing, and takes bytes for UTF-8 and formats for Go's.
func (m *machine) stringLibrary() library {
	return library{
		"len":     func(l *lua.LState) int { return give(l, lua.LNumber(len(stringArg(l, 1)))) },
		"lower":   m.editing(func(b []byte) { shiftLetters(b, 'A', 'a') }),
		"upper":   m.editing(func(b []byte) { shiftLetters(b, 'a', 'A') }),
		"reverse": m.editing(slices.Reverse[[]byte]),
		"sub": func(l *lua.LState) int {
			return give(l, m.text(substring(stringArg(l, 1), intArg(l, 2), optionalIntArg(l, 3, -1))))
		},
		"byte": byteValues, "char": m.char, "rep": m.repeat, "format": m.format,
		"find": m.find, "match": m.match, "gmatch": m.gmatch, "gsub": m.gsub,
	}
}

func (m *machine) editing(edit func([]byte)) lua.LGFunction {
	return func(l *lua.LState) int {
		b := []byte(stringArg(l, 1))
		edit(b)
		return give(l, m.text(string(b)))
	}
}

func shiftLetters(b []byte, from, to byte) {
	for i, c := range b {
		if c-from < 26 {
			b[i] = c - from + to
		}
	}
}

// position turns a position that counts from the end into one that counts from 1.
func position(s string, i int) int {
	if i < 0 {
		return len(s) + i + 1
	}
	return i
}

func substring(s string, first, last int) string {
	first, last = max(position(s, first), 1), min(position(s, last), len(s))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

func byteValues(l *lua.LState) int {
	first := optionalIntArg(l, 2, 1)
	s := substring(stringArg(l, 1), first, optionalIntArg(l, 3, first))
	for i := range len(s) {
		l.Push(lua.LNumber(s[i]))
	}
	return len(s)
}

func (m *machine) char(l *lua.LState) int {
	b := make([]byte, l.GetTop())
	for i := range b {
		n := intArg(l, i+1)
		if b[i] = byte(n); int(b[i]) != n {
			l.ArgError(i+1, "invalid value")
		}
	}
	return give(l, m.text(string(b)))
}

func (m *machine) repeat(l *lua.LState) int {
	s, times := stringArg(l, 1), max(intArg(l, 2), 0)
	m.reserveString(int(min(int64(len(s))*int64(times), maxStringBytes+1)))
	return give(l, lua.LString(strings.Repeat(s, times)))
}

// directive matches what follows a % in a format. As in Lua, a width or a precision has two digits at most.
var directive = regexp.MustCompile(`^([-+ #0]{0,5}\d{0,2})(\.\d{0,2})?([cdiouxXeEfgGqs])`)

var quoted = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)

func (m *machine) format(l *lua.LState) int {
	var built []byte
	add := func(s string) { built = m.extend(built, s) }
	for rest, arg := stringArg(l, 1), 2; ; {
		literal, after, found := strings.Cut(rest, "%")
		if add(literal); !found {
			return give(l, m.text(string(built)))
		}
		if rest, found = strings.CutPrefix(after, "%"); found {
			add("%")
			continue
		}
		parts := directive.FindStringSubmatch(after)
		if parts == nil {
			l.RaiseError("invalid option to 'format'")
		}
		m.step(directiveSteps)
		add(formatArg(l, arg, "%"+parts[1], parts[2], parts[3]))
		rest, arg = after[len(parts[0]):], arg+1
	}
}

func formatArg(l *lua.LState, arg int, flags, precision, verb string) string {
	switch verb {
	case "c":
		return string([]byte{byte(intArg(l, arg))})
	case "d", "i":
		return fmt.Sprintf(flags+precision+"d", truncate(numberArg(l, arg)))
	case "o", "u", "x", "X":
		return fmt.Sprintf(flags+precision+strings.Replace(verb, "u", "d", 1), uint64(truncate(numberArg(l, arg))))
	case "q":
		return `"` + quoted.Replace(stringArg(l, arg)) + `"`
	case "s":
		// Go counts characters where Lua counts bytes, so it lays out a stand-in of the same length.
		s := stringArg(l, arg)
		laidOut := fmt.Sprintf(flags+precision+"s", strings.Repeat("x", len(s)))
		length := strings.Count(laidOut, "x")
		return strings.Replace(laidOut, strings.Repeat("x", length), s[:length], 1)
	}
	if precision == "" {
		precision = ".6"
	}
	return fmt.Sprintf(flags+precision+verb, float64(numberArg(l, arg)))
}

// search starts string.find or string.match.
func (m *machine) search(l *lua.LState) (p *matcher, from int) {
	p = m.newMatcher(stringArg(l, 1), stringArg(l, 2))
	return p, min(max(position(p.subject, optionalIntArg(l, 3, 1))-1, 0), len(p.subject))
}

func (m *machine) find(l *lua.LState) int {
	p, from := m.search(l)
	if plain := stringArg(l, 2); l.ToBool(4) {
		m.step(len(p.subject) / 64 * (len(plain) / 64)) // At worst it compares most of one at each place in the other.
		if i := strings.Index(p.subject[from:], plain); i >= 0 {
			return give(l, lua.LNumber(from+i+1), lua.LNumber(from+i+len(plain)))
		}
	} else if p.find(from) {
		return give(l, lua.LNumber(p.start+1), lua.LNumber(p.end)) + give(l, p.captured()...)
	}
	return give(l, lua.LNil)
}

func (m *machine) match(l *lua.LState) int {
	if p, from := m.search(l); p.find(from) {
		return give(l, p.results()...)
	}
	return give(l, lua.LNil)
}

func (m *machine) gmatch(l *lua.LState) int {
	m.reserve(tableBytes)
	p, from := &matcher{m: m, subject: stringArg(l, 1), pattern: stringArg(l, 2)}, 0
	return give(l, m.counted(func(l *lua.LState) int {
		if !p.find(from) {
			return 0
		}
		from = p.resume()
		return give(l, p.results()...)
	}))
}

func (m *machine) gsub(l *lua.LState) int {
	p := m.newMatcher(stringArg(l, 1), stringArg(l, 2))
	l.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	var built []byte
	add := func(s string) { built = m.extend(built, s) }
	count, copied := 0, 0
	for from, most := 0, optionalIntArg(l, 4, len(p.subject)+1); count < most && p.find(from); from = p.resume() {
		add(p.subject[copied:p.start])
		m.replace(p, l.Get(3), add)
		count, copied = count+1, p.end
		if p.anchored {
			break
		}
	}
	add(p.subject[copied:])
	return give(l, m.text(string(built)), lua.LNumber(count))
}

// replace passes what replaces a match to add.
func (m *machine) replace(p *matcher, with lua.LValue, add func(string)) {
	whole, results := p.subject[p.start:p.end], p.results()
	if template, ok := asString(with); ok {
		for {
			literal, after, _ := strings.Cut(template, "%")
			switch add(literal); {
			case after == "":
				return
			case after[0] == '0':
				add(whole)
			case !isDigit(after[0]):
				add(after[:1])
			case int(after[0]-'0') > len(results):
				m.state.RaiseError("invalid capture index")
			default:
				add(describe(results[after[0]-'1']))
			}
			template = after[1:]
		}
	}
	var value lua.LValue
	if with.Type() == lua.LTTable {
		value = m.state.GetTable(with, results[0])
	} else {
		value = m.apply(with, results...)
	}
	if s, ok := asString(value); ok {
		add(s)
	} else if lua.LVIsFalse(value) {
		add(whole)
	} else {
		m.state.RaiseError("invalid replacement value (a %s)", value.Type())
	}
}
