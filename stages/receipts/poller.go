package receipts

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

const ticketsPerPoll = 300

// RunPoller asks providers that answer with tickets for their receipts, until ctx ends. The
// tickets are in Postgres, so a restart loses none and any number of pollers may run.
func RunPoller(ctx context.Context, pool *pgxpool.Pool, slots map[string]pipeline.Slot, logger *slog.Logger) {
	var loops sync.WaitGroup
	for name, slot := range slots {
		if provider, ok := slot.Provider.(providers.ReceiptPoller); ok {
			p := poller{store.New(pool), name, provider}
			loops.Go(func() { pipeline.Loop{Name: "receipts." + name, Pass: p.poll, Logger: logger}.Run(ctx) })
		}
	}
	loops.Wait()
}

type poller struct {
	store    *store.Store
	slot     string
	provider providers.ReceiptPoller
}

func (p poller) poll(ctx context.Context) (time.Duration, error) {
	delay := max(p.provider.ReceiptDelay(), time.Second)
	idle := min(delay, 30*time.Second)
	tickets, err := p.store.ClaimTickets(ctx, p.slot, ticketsPerPoll, delay)
	if err != nil || len(tickets) == 0 {
		return idle, err
	}
	ids := make([]string, len(tickets))
	for i, ticket := range tickets {
		ids[i] = ticket.Ticket
	}
	verdicts, err := p.provider.Receipts(ctx, ids)
	if err != nil {
		return 0, err
	}
	var receipts []store.Receipt
	for _, ticket := range tickets {
		if verdict, ready := verdicts[ticket.Ticket]; ready {
			receipts = append(receipts, store.Receipt{Attempt: ticket.Attempt, Outcome: verdict})
		}
	}
	if len(tickets) == ticketsPerPoll {
		idle = 0
	}
	return idle, p.store.SettleReceipts(ctx, receipts)
}
