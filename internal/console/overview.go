package console

import (
	"fmt"
	"slices"
	"time"

	"github.com/synchint/synchint/internal/store"
)

type overviewPage struct {
	Period period
	// Troubles are what needs an operator's attention, in words.
	Troubles []string
	Flow     []station
	History  *history
	Slots    []slotRow

	Quarantined   store.Count
	Retrying      store.Count
	OldestSeconds float64
}

type slotRow struct {
	store.Health
	Provider string
	History  *history
}

func (c *console) overview(v visit) (result, error) {
	status, err := c.store.Status(v.Context(), v.tenants())
	if err != nil {
		return result{}, err
	}
	page := overviewPage{Period: periods[0], Flow: tenantFlow(status), Troubles: troubles(status),
		Quarantined: status.Quarantined, Retrying: backlogAt(status, "retry").Count, OldestSeconds: status.OldestPendingSeconds}
	stream, err := c.Service.Stream()
	if err != nil {
		page.Troubles = append(page.Troubles, "This process cannot use NATS. Changes wait in the outbox until it is back.")
	}
	if v.tenant == "" {
		if page.Flow, err = c.deploymentFlow(v.Context(), status, stream); err != nil {
			return result{}, err
		}
		if status.SetAside.Count > 0 {
			page.Troubles = append(page.Troubles, fmt.Sprintf("Parcels set aside: %s. The table synchint.set_aside has the reasons.", bounded(status.SetAside)))
		}
	}
	if i := slices.IndexFunc(periods, func(p period) bool { return p.Name == v.FormValue("period") }); i >= 0 {
		page.Period = periods[i]
	}

	start := page.Period.start(time.Now())
	tallies, err := c.store.Tallies(v.Context(), v.tenant, start, page.Period.step)
	page.History = newHistory(page.Period, start)
	bySlot := map[string]*history{}
	for _, slot := range store.Slots(c.Slots) {
		bySlot[slot.Name] = newHistory(page.Period, start)
		page.Slots = append(page.Slots, slotRow{status.Slot(slot.Name), slot.Provider.Info().Name, bySlot[slot.Name]})
	}
	for _, tally := range tallies {
		page.History.add(tally)
		if ofSlot, configured := bySlot[tally.Slot]; configured {
			ofSlot.add(tally)
		}
	}
	return result{page: page}, err
}

func troubles(status store.PipelineStatus) (found []string) {
	if status.Authority != store.Healthy(status.Authority.Name) {
		found = append(found, "The authority is unavailable. Nothing is sent or denied until it answers.")
	}
	for _, slot := range status.Slots {
		found = append(found, fmt.Sprintf("Slot %s went down %s (%s). Its changes wait in open batches.", slot.Name, relative(slot.Since), slot.Reason))
	}
	for _, station := range tenantFlow(status) {
		// An outage explains a wait, and is the thing to mend.
		if len(found) == 0 && station.Late() {
			found = append(found, fmt.Sprintf("Work has waited %s at %s. A stage is behind or is not running.", seconds(station.Waiting.OldestSeconds), station.Name))
		}
	}
	return found
}
