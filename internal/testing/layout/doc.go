// Package layout has no code: its test holds the rules on what may import what.
package layout
