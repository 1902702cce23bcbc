package fence_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tenure-lease/tenure/fence"
)

func ExampleGuard() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	guard, err := fence.Open(filepath.Join(dir, "mark"))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	// The holder of 33 is paused, and wakes after 34 has taken over.
	for _, token := range []int64{33, 34, 33} {
		err := guard.Do(context.Background(), token, func() error {
			fmt.Println(token, "writes")
			return nil
		})
		if err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// 33 writes
	// 34 writes
	// fence: stale token: 33 is older than 34
}
