// Package reply holds the answers to Redis commands, which go both to clients and to scripts.
package reply

// Reply is one of the types below.
type Reply interface{ reply() }

type (
	// Status is a word or a line, such as OK.
	Status string
	// Error begins with a code in capitals, such as ERR.
	Error string
	// Integer is a count, a time or a token.
	Integer int64
	// Bulk is any bytes.
	Bulk string
	// Null is the lack of a value.
	Null struct{}
	// NullArray is the lack of a list, which RESP2 tells from Null.
	NullArray struct{}
	// Array is a list.
	Array []Reply
	// Map is keys and values in turn. RESP2 and scripts see an array.
	Map []Reply
)

// OK is the usual answer to a command that has nothing to say.
const OK = Status("OK")

func (Status) reply()    {}
func (Error) reply()     {}
func (Integer) reply()   {}
func (Bulk) reply()      {}
func (Null) reply()      {}
func (NullArray) reply() {}
func (Array) reply()     {}
func (Map) reply()       {}
