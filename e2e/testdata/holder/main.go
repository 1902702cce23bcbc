// Holder uses only what the first release's Go client had. It holds a name until
// its input ends, and prints its token as it holds it and as a watch shows it.
// Any error, or the loss of the lease, ends it with status 1.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/tenure-lease/tenure"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, name, roots := context.Background(), os.Args[1], x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(os.Getenv("TENURE_TLS_CA"))))
	client := must(tenure.New(tenure.Config{
		Endpoints: strings.Split(os.Getenv("TENURE_ENDPOINTS"), ","),
		TLS:       &tls.Config{RootCAs: roots},
		Key:       string(must(os.ReadFile(os.Getenv("TENURE_KEY_FILE")))),
	}))
	defer client.Close()

	lease := must(client.Acquire(ctx, tenure.Claim{Name: name, TTL: 10 * time.Second, Cooldown: time.Hour}))
	kept := context.AfterFunc(lease.Context(), func() { log.Fatal(context.Cause(lease.Context())) })
	for event, err := range client.Watch(ctx, name) {
		switch must(event, err); {
		case event.Lease != nil && kept != nil:
			fmt.Println("holds", lease.Token(), "sees", event.Lease.Token)
			must(io.Copy(io.Discard, os.Stdin))
			must(0, client.Check(ctx, name, lease.Token()))
			kept()
			kept = nil
			must(0, lease.Release(ctx))
		case kept == nil && must(client.Get(ctx, name)).Cooldown != nil:
			return
		}
	}
	log.Fatal("the watch ended")
}
