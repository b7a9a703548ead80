package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
)

func TestWhatIsSetAsideAndWhatComesAgain(t *testing.T) {
	good := Closed.Encode(Parcel[Ref]{Items: []Ref{sampleRef}})
	newer := append([]byte(magic), formatVersion+1, 0, 0, 0, 0, 0, 0, 0, 0)
	for name, c := range map[string]struct {
		payload             []byte
		handlerErr          error
		parcels, deliveries string
		setAside            bool
	}{
		"garbage":                            {[]byte("{}"), nil, "1", "1", true},
		"garbage joined with other parcels":  {[]byte("{}"), nil, "2", "1", false},
		"a newer format awaits an upgrade":   {newer, nil, "1", "1", false},
		"but not for ever":                   {newer, nil, "1", "10", true},
		"a handler's error":                  {good, errors.New("down"), "1", "500", false},
		"a handler that gives up on purpose": {good, fmt.Errorf("bad: %w", ErrSetAside), "1", "1", true},
	} {
		t.Run(name, func(t *testing.T) {
			var recorded []SetAside
			runner := Runner{Logger: slog.New(slog.DiscardHandler), Record: func(_ context.Context, entry SetAside) error {
				recorded = append(recorded, entry)
				return nil
			}}
			msg := message.NewMessage("id", c.payload)
			msg.Metadata = message.Metadata{MetaSequence: "7", MetaParcels: c.parcels, MetaDeliveries: c.deliveries}
			err := runner.handle(NewStage("audit", Closed, func(context.Context, Parcel[Ref]) error { return c.handlerErr }), msg)
			if !c.setAside {
				require.Error(t, err)
				require.Empty(t, recorded)
				return
			}
			require.NoError(t, err)
			require.Len(t, recorded, 1)
			require.Equal(t, uint64(7), recorded[0].Sequence)
		})
	}
}
