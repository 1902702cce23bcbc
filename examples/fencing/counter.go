//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/fence"
)

// counter is a service with one number, which GET reads and PUT replaces. It
// knows nothing of Tenure: the story fences it by wrapping it in a guard.
type counter struct{ value atomic.Int64 }

func (c *counter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut {
		n, err := strconv.ParseInt(r.FormValue("value"), 10, 64)
		if err != nil {
			http.Error(w, "value must be an integer", http.StatusBadRequest)
			return
		}
		c.value.Store(n)
	}
	fmt.Fprintln(w, c.value.Load())
}

// increment adds one to the counter at url, under a lease. meanwhile stands for
// whatever may befall a process between two of its instructions.
func increment(client *tenure.Client, url string, meanwhile func()) error {
	claim := tenure.Claim{Name: "counter", TTL: 2 * time.Second}
	return client.Hold(context.Background(), claim, func(_ context.Context, lease *tenure.Lease) error {
		service := &http.Client{Transport: fence.Transport(lease.Token(), nil), Timeout: time.Minute}
		n, err := call(service, http.MethodGet, url)
		if err != nil {
			return err
		}
		fmt.Printf("read %d, with token %d\n", n, lease.Token())
		// Looking at the lease first would not help: the pause can come just after.
		meanwhile()
		if _, err := call(service, http.MethodPut, fmt.Sprint(url, "?value=", n+1)); err != nil {
			return err
		}
		fmt.Println("wrote", n+1)
		return nil
	})
}

func call(service *http.Client, method, url string) (value int64, err error) {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := service.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	_, err = fmt.Fscan(response.Body, &value)
	return value, err
}
