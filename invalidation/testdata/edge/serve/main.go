// Command serve offers package edge to the TypeScript tests. It prints its HTTP address, and runs
// until its standard input closes, so that it cannot outlive them.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/synchint/synchint/invalidation/testdata/edge"
)

func main() {
	server, err := edge.Start()
	must(err)
	defer server.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /grant", func(w http.ResponseWriter, r *http.Request) {
		ttl, err := time.ParseDuration(r.URL.Query().Get("ttl"))
		must(err)
		grant, err := server.Grant(ttl)
		must(err)
		_, _ = w.Write(grant) // a test may hang up first
	})
	mux.HandleFunc("POST /publish", func(_ http.ResponseWriter, r *http.Request) {
		payload, err := io.ReadAll(r.Body)
		must(err)
		must(server.Publish(r.URL.Query().Get("topic"), payload))
	})
	backend := httptest.NewServer(mux)
	defer backend.Close()

	fmt.Println(backend.URL)
	_, err = io.Copy(io.Discard, os.Stdin)
	must(err)
}

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}
