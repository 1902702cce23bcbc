// Package conformance has no code: its tests hold every client, in any language, to
// the rules of docs/api.md. docs/conformance.md says how to add one.
package conformance
