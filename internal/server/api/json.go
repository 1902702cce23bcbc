package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// strictJSON makes a handler refuse unknown fields, say in plain words what is
// wrong with a request, and write out empty lists.
func strictJSON() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")))
}

type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (c jsonCodec) Marshal(message any) ([]byte, error) { return c.MarshalAppend(nil, message) }

func (jsonCodec) MarshalAppend(data []byte, message any) ([]byte, error) {
	start := len(data)
	data, err := protojson.MarshalOptions{EmitDefaultValues: true}.MarshalAppend(data, message.(proto.Message))
	if err != nil {
		return nil, err
	}
	// protojson varies its spacing from build to build, which would break greps.
	return data[:start+len(dropSpaces(data[start:]))], nil
}

// dropSpaces removes the spaces outside strings from JSON, in place.
func dropSpaces(data []byte) []byte {
	kept, quoted, escaped := data[:0], false, false
	for _, c := range data {
		if c != ' ' || quoted {
			kept = append(kept, c)
		}
		quoted, escaped = quoted != (c == '"' && !escaped), c == '\\' && !escaped
	}
	return kept
}

func (jsonCodec) Unmarshal(data []byte, message any) error {
	if len(data) == 0 {
		return nil
	}
	m := message.(proto.Message)
	if err := protojson.Unmarshal(data, m); err != nil {
		return explain(data, m.ProtoReflect(), err)
	}
	return nil
}

// explain finds the field that protojson refused, by trying each alone.
func explain(data []byte, m protoreflect.Message, cause error) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(data, &given); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf(`the body is not JSON (%w, at byte %d): send an object, such as {"name":"jobs/backup"}`, syntax, syntax.Offset)
		}
		return errors.New(`the body is not a JSON object: send one, such as {"name":"jobs/backup"}`)
	}
	fields := m.Descriptor().Fields()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field := fields.ByJSONName(name)
		if field == nil {
			field = fields.ByTextName(name)
		}
		if field == nil {
			return fmt.Errorf("the field %.60q is unknown: %s", name, fieldList(fields))
		}
		if protojson.Unmarshal(fmt.Appendf(nil, "{%q:%s}", name, given[name]), m.New().Interface()) != nil {
			return fmt.Errorf("%s is %.60s: give %s", name, strings.Join(strings.Fields(strings.ToValidUTF8(string(given[name]), "?")), " "), expected(field))
		}
	}
	return cause // A field is given twice.
}

func fieldList(fields protoreflect.FieldDescriptors) string {
	if fields.Len() == 0 {
		return "this call takes none"
	}
	list := make([]string, fields.Len())
	for i := range list {
		list[i] = fields.Get(i).JSONName()
	}
	return "this call takes " + strings.Join(list, ", ")
}

func expected(field protoreflect.FieldDescriptor) string {
	switch kind := field.Kind(); {
	case field.IsList() && kind == protoreflect.MessageKind:
		return `a list, such as [{"name":"jobs/backup","token":"123"}]`
	case field.IsList():
		return `a list, such as ["a","b"]`
	case kind == protoreflect.StringKind:
		return "UTF-8 text in double quotes"
	case kind == protoreflect.BoolKind:
		return "true or false"
	case kind == protoreflect.EnumKind:
		return `"lease", "index" or "stale"`
	case field.Name() == "token":
		return "the whole number that the grant returned"
	case kind != protoreflect.MessageKind:
		return "a whole number within its limit"
	case field.Message().Name() == "Timestamp":
		return `an RFC 3339 time, such as "2026-01-02T15:04:05Z"`
	default:
		return `seconds in quotes, ending in s, such as "10s" or "0.5s"`
	}
}
