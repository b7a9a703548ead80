// Notes is a shared-notes app on synchint, with simulated devices that show who is woken and why.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	port := flag.Int("port", 8090, "the loopback port to listen on; 0 takes a free one")
	flag.Parse()
	if err := run(*port); err != nil {
		log.Fatal(err)
	}
}

func run(port int) error {
	if _, err := fs.Stat(public, "public/app.js"); err != nil {
		return errors.New("the web client is not built: run `make notes` in the repository's root")
	}
	// Loopback only, since signing in takes no password.
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	return inSandbox(ctx, func(ctx context.Context, a *app) error {
		server := &http.Server{Handler: a.routes(), ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { server.Close() })
		fmt.Printf("Notes: http://%s\nPress Ctrl-C to stop.\n", listener.Addr())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
