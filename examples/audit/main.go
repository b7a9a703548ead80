// Command audit is a custom stage in a program of its own. It appends what providers answered to a
// JSON Lines file, and after a restart goes on where it stopped.
//
//	NATS_URL=nats://user:password@host:4222 go run ./examples/audit audit.jsonl
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"syscall"

	natsgo "github.com/nats-io/nats.go"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/pipeline"
)

// line is keyed by attempt and try, since a stage may see a parcel twice.
type line struct {
	Attempt   string `json:"attempt"`
	Try       int    `json:"try"`
	Tenant    string `json:"tenant"`
	Recipient string `json:"recipient"`
	Device    string `json:"device"`
	Slot      string `json:"slot"`
	Outcome   string `json:"outcome"`
	Reason    string `json:"reason,omitempty"`
}

func auditStage(file *os.File) pipeline.Stage {
	return pipeline.NewStage("audit", pipeline.Outcomes, func(_ context.Context, parcel pipeline.Parcel[pipeline.Outcome]) error {
		var lines bytes.Buffer
		for _, o := range parcel.Items {
			entry := line{o.Attempt.String(), o.Try, o.Tenant, o.Recipient, o.Device, o.Slot, o.Class.String(), o.Reason}
			if err := json.NewEncoder(&lines).Encode(entry); err != nil {
				return err
			}
		}
		if _, err := lines.WriteTo(file); err != nil {
			return err
		}
		return file.Sync() // returning nil acknowledges the parcel, so it must be on disk first
	})
}

func run(ctx context.Context, natsURL, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	conn, err := natsgo.Connect(natsURL, nats.Options()...)
	if err != nil {
		return err
	}
	defer conn.Close()
	return synchint.Observer{NATS: conn, Stages: []pipeline.Stage{auditStage(file)}}.Run(ctx)
}

func main() {
	if len(os.Args) != 2 || os.Getenv("NATS_URL") == "" {
		log.Fatal("usage: NATS_URL=nats://user:password@host:4222 audit FILE")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Getenv("NATS_URL"), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
