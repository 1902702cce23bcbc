package embedded_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/embedded"
)

func Example() {
	dir, err := os.MkdirTemp("", "example-") // A real program keeps its directory.
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	node, err := embedded.Start(embedded.Config{Data: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	client, err := tenure.New(tenure.Config{Endpoints: []string{node.Endpoint()}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	claim := tenure.Claim{Name: "billing", TTL: 10 * time.Second}
	err = client.Hold(context.Background(), claim, func(_ context.Context, l *tenure.Lease) error {
		fmt.Println("holding", l.Name())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: holding billing
}

// Each of three copies of a program runs this, with its own name.
func ExampleStart_cluster() {
	node, err := embedded.Start(embedded.Config{
		Data:    "/var/lib/myapp/tenure",
		Node:    os.Getenv("NODE"),
		Cluster: map[string]string{"a": "app-a:7421", "b": "app-b:7421", "c": "app-c:7421"},
		TLSCert: "node.crt", TLSKey: "node.key", TLSCA: "ca.crt",
		AdminKey: os.Getenv("ADMIN_KEY"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	// The first time, this waits for the other two.
	if err := node.Ready(context.Background()); err != nil {
		log.Fatal(err)
	}
}
