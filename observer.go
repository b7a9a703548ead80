package synchint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	natsgo "github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/pipeline"
)

// Observer runs a product's own stages in a program that has NATS and nothing else of synchint's.
type Observer struct {
	// NATS should be made with nats.Options(). Required.
	NATS *natsgo.Conn
	// Namespace is the deployment's. Default "synchint".
	Namespace string
	Stages    []pipeline.Stage
	// Logger defaults to slog.Default. With no database, it is the only record of a parcel set aside.
	Logger *slog.Logger
}

// Run works until ctx ends and the running handlers have finished.
func (o Observer) Run(ctx context.Context) error {
	logger := cmp.Or(o.Logger, slog.Default())
	broker, err := nats.New(o.NATS, nats.Config{Namespace: o.Namespace, Follower: true, Logger: logger})
	if err = errors.Join(err, checkCustom(o.Stages)); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	broker.Declare(nil, o.Stages)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { broker.Watch(ctx); return nil })
	group.Go(func() error { return pipeline.Runner{Subscriber: broker.Subscriber, Logger: logger}.Run(ctx, o.Stages) })
	return group.Wait()
}
