// Package invalidate tells connected clients of each intent, on core NATS.
//
// It keeps no state and asks no authority: an invalidation goes to the recipients that the
// product's transaction named. A redelivery repeats it, which a handle ignores by its revision.
package invalidate

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/synchint/synchint/invalidation"
	"github.com/synchint/synchint/pipeline"
)

// Name is the stage's name.
const Name = "invalidate"

// New returns the stage. Give it the connection that its subscriber uses, so that a parcel's
// acknowledgement reaches the server only after its invalidations.
func New(conn *nats.Conn, namespace string) pipeline.Stage {
	return pipeline.NewStage(Name, pipeline.Intents, func(_ context.Context, parcel pipeline.Parcel[pipeline.Intent]) error {
		for _, intent := range parcel.Items {
			if err := announce(conn, namespace, intent); err != nil {
				return err
			}
		}
		return nil
	})
}

func announce(conn *nats.Conn, namespace string, intent pipeline.Intent) error {
	event := invalidation.Event{Topic: intent.Topic, Revision: intent.Revision, TimestampMs: intent.NotifiedAt.UnixMilli()}
	forOthers, err := json.Marshal(event)
	if err != nil {
		return err
	}
	for _, recipient := range intent.Recipients {
		// An over-long subject would make the server close the connection that all stages share.
		if max(len(intent.Tenant), len(recipient), len(intent.Topic)) > invalidation.MaxIDBytes {
			continue
		}
		payload := forOthers
		if recipient == intent.Origin.Recipient {
			event.SourceID = intent.Origin.Device
			if payload, err = json.Marshal(event); err != nil {
				return err
			}
		}
		if err := conn.Publish(invalidation.Subject(namespace, intent.Tenant, recipient, intent.Topic), payload); err != nil {
			return err
		}
	}
	return nil
}
