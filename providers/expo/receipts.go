package expo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/synchint/synchint/providers"
)

const (
	// ticketsPerQuery follows Expo's own SDK; the service's limit is 1000.
	ticketsPerQuery = 300
	queryTimeout    = 30 * time.Second
	maxAnswerBytes  = 4 << 20
)

// ReceiptDelay implements providers.ReceiptPoller.
func (p *Provider) ReceiptDelay() time.Duration { return p.receiptDelay }

// Receipts implements providers.ReceiptPoller.
func (p *Provider) Receipts(ctx context.Context, tickets []string) (map[string]providers.Outcome, error) {
	outcomes := make(map[string]providers.Outcome, len(tickets))
	for chunk := range slices.Chunk(tickets, ticketsPerQuery) {
		receipts, err := p.query(ctx, chunk)
		if err != nil {
			return nil, fmt.Errorf("expo: fetch receipts: %w", err)
		}
		for _, ticket := range chunk {
			if receipt, ready := receipts[ticket]; ready {
				outcome := receipt.outcome()
				if outcome.Class == providers.Refused {
					outcome.Class = providers.RefusedFinal // by now the hint is stale
				}
				outcomes[ticket] = outcome
			}
		}
	}
	return outcomes, nil
}

func (p *Provider) query(ctx context.Context, tickets []string) (map[string]verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	body, err := json.Marshal(map[string][]string{"ids": tickets})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.endpoint+"/getReceipts", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = p.header
	response, err := p.guard.Unguarded().Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the service answered %d", response.StatusCode)
	}
	var answer struct {
		Data map[string]verdict `json:"data"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer) != nil || answer.Data == nil {
		return nil, errors.New("the answer is not a list of receipts")
	}
	return answer.Data, nil
}
