package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
)

// The metadata, all decimal numbers, that a Runner's subscribers put on each message.
const (
	// MetaSequence is the stream sequence of the message's first parcel.
	MetaSequence = "sequence"
	// MetaDeliveries counts deliveries of that parcel, this one included.
	MetaDeliveries = "deliveries"
	// MetaParcels is how many parcels the payload joins. One that comes again must come alone.
	MetaParcels = "parcels"
)

// newerFormatDeliveries gives an upgraded replica time to take a parcel that this one cannot read.
const newerFormatDeliveries = 10

// SetAside describes a parcel that a stage gave up on.
type SetAside struct {
	Stage    string
	Subject  string
	Sequence uint64
	Reason   string
}

// Handled describes one call of a stage's handler.
type Handled struct {
	Stage          string
	Parcels, Items int
	Took           time.Duration
	// Failed means that the parcels will come again.
	Failed   bool
	SetAside bool
}

// Runner drives stages on Watermill's Router.
type Runner struct {
	// Subscriber returns a subscriber bound to the stage's durable consumer. When its context ends
	// it must let running handlers finish before it closes its channel.
	Subscriber func(Stage) message.Subscriber
	// Record stores a parcel that is set aside. If nil, the parcel is only logged.
	Record func(context.Context, SetAside) error
	// Observe, if set, hears of every call of a handler. It must be safe for concurrent use.
	Observe func(Handled)
	// Middleware, if set, wraps each stage's handler.
	Middleware func(Stage) message.HandlerMiddleware
	Logger     *slog.Logger
}

// Run blocks until ctx ends and every running handler has finished.
func (r Runner) Run(ctx context.Context, stages []Stage) error {
	if len(stages) == 0 {
		<-ctx.Done()
		return nil
	}
	router, err := message.NewRouter(message.RouterConfig{CloseTimeout: HandlerTimeout},
		watermill.NewSlogLoggerWithLevelMapping(r.Logger, map[slog.Level]slog.Level{slog.LevelInfo: slog.LevelDebug}))
	if err != nil {
		return err
	}
	for _, stage := range stages {
		handler := router.AddConsumerHandler(stage.name, stage.subject, r.Subscriber(stage), func(msg *message.Message) error {
			return r.handle(stage, msg)
		})
		if r.Middleware != nil {
			handler.AddMiddleware(r.Middleware(stage))
		}
		handler.AddMiddleware(middleware.Recoverer)
	}
	return router.Run(ctx)
}

func (r Runner) handle(stage Stage, msg *message.Message) error {
	// Failed until shown otherwise, so that a panic counts.
	handled := Handled{Stage: stage.name, Parcels: int(metadata(msg, MetaParcels)), Failed: true}
	if r.Observe != nil {
		defer func(start time.Time) {
			handled.Took = time.Since(start)
			r.Observe(handled)
		}(time.Now())
	}
	items, err := stage.handle(msg.Context(), msg.Payload)
	if err == nil {
		handled.Items, handled.Failed = items, false
		return nil
	}
	hopeless := errors.Is(err, errUndecodable) || errors.Is(err, ErrSetAside)
	awaitsUpgrade := errors.Is(err, errNewerFormat) && metadata(msg, MetaDeliveries) < newerFormatDeliveries
	// Joined parcels come back one by one, so only the bad one is set aside.
	if !hopeless || awaitsUpgrade || metadata(msg, MetaParcels) > 1 {
		return fmt.Errorf("stage %s: %w", stage.name, err)
	}
	handled.Failed, handled.SetAside = false, true
	entry := SetAside{Stage: stage.name, Subject: stage.subject, Sequence: metadata(msg, MetaSequence), Reason: err.Error()}
	r.Logger.Warn("parcel set aside", "stage", entry.Stage, "sequence", entry.Sequence, "reason", entry.Reason)
	if r.Record == nil {
		return nil
	}
	return r.Record(msg.Context(), entry)
}

func metadata(msg *message.Message, key string) uint64 {
	n, _ := strconv.ParseUint(msg.Metadata.Get(key), 10, 64) // absent reads as zero
	return n
}
