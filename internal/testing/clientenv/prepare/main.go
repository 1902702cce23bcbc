// Command prepare sets up both clients as their tests would, for linters and editors.
package main

import (
	"log"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
)

func main() {
	for _, prepare := range []func() (string, error){clientenv.PreparePython, clientenv.PrepareNode} {
		if _, err := prepare(); err != nil {
			log.Fatal(err)
		}
	}
}
