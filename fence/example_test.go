package fence_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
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

func ExampleGuard_Middleware() {
	// A real service saves the mark beside its data, or uses Open.
	guard := fence.New(0, func(int64) error { return nil })
	ledgerHandler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	mux := http.NewServeMux()
	mux.Handle("/ledger/", guard.Middleware(ledgerHandler))
	service := httptest.NewServer(mux)
	defer service.Close()

	for _, token := range []int64{33, 34, 33} {
		client := &http.Client{Transport: fence.Transport(token, nil)}
		response, err := client.Post(service.URL+"/ledger/entries", "", nil)
		switch {
		case errors.Is(err, fence.ErrStale):
			fmt.Println(token, "is stale")
		case err != nil:
			fmt.Println(err)
		default:
			response.Body.Close()
			fmt.Println(token, response.Status)
		}
	}
	// Output:
	// 33 200 OK
	// 34 200 OK
	// 33 is stale
}

type book struct{}

func (book) Append(string) error { return nil }

func ExampleOpen() {
	var ledger book
	record := func(ctx context.Context, token int64, entry string) error {
		guard, err := fence.Open("/var/lib/ledger/mark")
		if err != nil {
			return err
		}
		defer guard.Close()

		err = guard.Do(ctx, token, func() error { return ledger.Append(entry) })
		return err
	}
	if err := record(context.Background(), 42, "paid"); errors.Is(err, fence.ErrStale) {
		log.Print("a newer holder has taken over")
	}
}
