package script

import (
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// chunkName is what Redis calls a script in its errors.
const chunkName = "user_script"

// Script is a compiled script. It is safe for concurrent use.
type Script struct {
	sha      string
	proto    *lua.FunctionProto
	readOnly bool
	bytes    int // An estimate of the memory that it keeps.
	upvalues int // The most that any of its functions has.
	longest  int // The length of its longest constant.
}

// SHA returns the SHA-1 digest of the source, in lower case.
func (s *Script) SHA() string { return s.sha }

// ReadOnly reports whether the script's first line has the flag no-writes. The caller's Call must enforce it.
func (s *Script) ReadOnly() bool { return s.readOnly }

func compile(source, sha string) (*Script, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("the script has %d bytes, and the limit is %d", len(source), maxSourceBytes)
	}
	s := &Script{sha: sha, bytes: len(source)}
	var err error
	if strings.HasPrefix(source, "#!") {
		line, _, _ := strings.Cut(source, "\n")
		if s.readOnly, err = parseShebang(line); err != nil {
			return nil, err
		}
		source = source[len(line):] // The line break stays, so that errors give the right line.
	}
	if s.proto, err = translate(source); err != nil {
		return nil, errors.New("Error compiling script (new function): " + errorLine(err.Error()))
	}
	s.survey(s.proto)
	return s, nil
}

func parseShebang(line string) (readOnly bool, err error) {
	words := strings.Fields(line)
	if words[0] != "#!lua" {
		return false, errors.New("Unexpected engine in script shebang: " + errorLine(words[0]))
	}
	for _, option := range words[1:] {
		flags, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return false, errors.New("Unknown lua shebang option: " + errorLine(option))
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				readOnly = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			default:
				return false, errors.New("Unexpected flag in script shebang: " + errorLine(flag))
			}
		}
	}
	return readOnly, nil
}

func translate(source string) (proto *lua.FunctionProto, err error) {
	defer func() { // Both the rewriter and the library's compiler refuse some programs by panicking.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", chunkName, cause)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(source), chunkName)
	if err != nil {
		return nil, err
	}
	new(rewriter).block(chunk)
	return lua.Compile(chunk, chunkName)
}

// survey measures a function and those inside it.
func (s *Script) survey(p *lua.FunctionProto) {
	// The compiler reserves about 6 KiB for any function, and keeps a line number for each instruction.
	s.bytes += 7<<10 + 16*cap(p.Code) + 64*(cap(p.Constants)+len(p.DbgLocals)+len(p.DbgCalls)+len(p.DbgUpvalues))
	s.upvalues = max(s.upvalues, len(p.DbgUpvalues))
	for _, constant := range p.Constants {
		s.longest = max(s.longest, len(lua.LVAsString(constant)))
	}
	p.IsVarArg &^= lua.VarArgNeedsArg // Lua 5.0's table "arg" would be made at each call, and never counted.
	for _, inner := range p.FunctionPrototypes {
		s.survey(inner)
	}
}
