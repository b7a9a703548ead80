package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/invalidation"
	"github.com/synchint/synchint/pipeline"
)

// device remembers what has been reported of it, so that each scene shows only what is new.
type device struct {
	recipient, name, slot, token string

	pushes      int
	lastAttempt uuid.UUID
}

// stage watches the story: the fakes, the tables, and one connected client.
type stage struct {
	*sandbox.Sandbox
	out     io.Writer
	devices []device
	client  *nats.Conn
	heard   chan heard
}

type heard struct {
	invalidation.Event
	after time.Duration
}

func newStage(ctx context.Context, box *sandbox.Sandbox, out io.Writer) (*stage, error) {
	s := &stage{Sandbox: box, out: out, devices: slices.Clone(cast), heard: make(chan heard, 1000)}
	for i, d := range s.devices {
		_, memberErr := s.Pool.Exec(ctx, addMember, tenant, note, d.recipient)
		token, err := s.Enroll(ctx, devices.Name{Tenant: tenant, Recipient: d.recipient, Device: d.name}, d.slot)
		if err = errors.Join(memberErr, err); err != nil {
			return nil, err
		}
		s.devices[i].token = token
	}
	grant, err := s.Broker.Gate.Grant(tenant, "bob")
	if err != nil {
		return nil, err
	}
	if s.client, err = nats.Connect(grant.URL, nats.Token(grant.Token), nats.Timeout(10*time.Second)); err != nil {
		return nil, err
	}
	_, err = s.client.Subscribe(grant.SubjectPrefix+".>", func(msg *nats.Msg) {
		var event invalidation.Event
		if json.Unmarshal(msg.Data, &event) == nil {
			s.heard <- heard{event, time.Since(time.UnixMilli(event.TimestampMs))}
		}
	})
	return s, errors.Join(err, s.client.Flush())
}

func (s *stage) close() { s.client.Close() }

// report waits for the pipeline to finish, and for a whole window in any case.
func (s *stage) report(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for wait, settled := window+window/4, false; !settled; wait = 50 * time.Millisecond {
		pipeline.Sleep(ctx, wait)
		var err error
		if settled, err = store.New(s.Pool).Settled(ctx); err != nil {
			return err
		}
	}

	count, last := len(s.heard), heard{}
	for range count {
		last = <-s.heard
	}
	fmt.Fprintf(s.out, "\n   Invalidations to Bob's open app: %d", count)
	if count > 0 {
		fmt.Fprintf(s.out, " (revision %d came %d ms after its Notify)", last.Revision, last.after.Milliseconds())
	}
	table := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n   DEVICE\tPROVIDER\tPUSHES\tRECORD")
	for i := range s.devices {
		d := &s.devices[i]
		record, err := s.newRecord(ctx, d)
		if err != nil {
			return err
		}
		provider := s.Fakes[d.slot]
		pushes := provider.Count(d.token)
		fmt.Fprintf(table, "   %s/%s\t%s\t%d\t%s\n", d.recipient, d.name, provider.Slot.Provider, pushes-d.pushes, record)
		d.pushes = pushes
	}
	return table.Flush()
}

func (s *stage) newRecord(ctx context.Context, d *device) (string, error) {
	explanation, err := synchint.Explain(ctx, s.Pool, tenant, d.recipient)
	if err != nil {
		return "", err
	}
	for _, status := range explanation.Devices {
		if status.Device != d.name || len(status.Attempts) == 0 || status.Attempts[0].ID == d.lastAttempt {
			continue
		}
		attempt := status.Attempts[0]
		if d.lastAttempt = attempt.ID; attempt.Reason != "" {
			return fmt.Sprintf("%s (%s)", attempt.State, attempt.Reason), nil
		}
		return attempt.State, nil
	}
	return "-", nil
}
