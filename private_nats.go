package synchint

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/synchint/synchint/pipeline"
)

// ErrSecondEmbeddedNATS is why Run refuses to start beside another process with PrivateNATS.
var ErrSecondEmbeddedNATS = errors.New("another synchint with its own embedded NATS is running on this database. " +
	"Each would take some of the changes and tell only its own connected clients, so clients would miss invalidations. " +
	"Point every replica at one NATS with nats.url")

const (
	privateNATSLease = "embedded-nats"
	leaseTerm        = 3 * time.Second
)

// claimPrivateNATS waits out the lease of a predecessor that was killed, and fails if the lease is
// renewed instead. hold keeps it until its context ends.
func (s *Service) claimPrivateNATS(ctx context.Context) (hold func(context.Context), err error) {
	holder := uuid.New()
	for giveUp := time.Now().Add(leaseTerm + time.Second); ; {
		taken, err := s.store.TakeLease(ctx, privateNATSLease, holder, leaseTerm)
		if taken {
			break
		}
		if err != nil {
			giveUp = time.Now().Add(leaseTerm + time.Second)
		} else if time.Now().After(giveUp) {
			return nil, ErrSecondEmbeddedNATS
		}
		if !pipeline.Sleep(ctx, 100*time.Millisecond) {
			return nil, nil
		}
	}
	return func(ctx context.Context) {
		pipeline.Loop{Name: "lease", Logger: s.config.Logger, Pass: func(ctx context.Context) (time.Duration, error) {
			taken, err := s.store.TakeLease(ctx, privateNATSLease, holder, leaseTerm)
			if err == nil && !taken {
				err = ErrSecondEmbeddedNATS
			}
			return leaseTerm / 3, err
		}}.Run(ctx)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = s.store.TakeLease(ctx, privateNATSLease, holder, 0) // it runs out by itself otherwise
	}, nil
}
