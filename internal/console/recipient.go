package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/synchint/synchint/internal/store"
)

type recipientPage struct {
	Recipient string
	// Answer is for the recipient as a whole. It and Devices are both empty until a lookup is made.
	Answer  string
	Devices []device
}

type device struct {
	store.DeviceStatus
	Timeline []event
}

// event is a point on a device's timeline: an attempt, its open batch, or something with only a name.
type event struct {
	At         time.Time
	Name, Tone string
	Attempt    *store.Attempt
	Batch      *store.OpenBatch
}

func (c *console) recipient(v visit) (result, error) {
	page := recipientPage{Recipient: v.FormValue("recipient")}
	if page.Recipient == "" {
		return result{page: page}, nil
	}
	explanation, err := c.store.Explain(v.Context(), v.tenant, page.Recipient)
	page.Answer = explanation.Answer
	for _, status := range explanation.Devices {
		page.Devices = append(page.Devices, device{status, timeline(status)})
	}
	return result{page: page, problem: err}, nil
}

// timeline has the newest first.
func timeline(d store.DeviceStatus) []event {
	events := []event{{At: d.EnrolledAt, Name: "Enrolled"}}
	if !d.LastSyncedAt.IsZero() {
		events = append(events, event{At: d.LastSyncedAt, Name: "Confirmed a sync", Tone: "good"})
	}
	if d.Batch != nil {
		events = append(events, event{At: d.Batch.OpenedAt, Name: "Batch opened", Tone: "busy", Batch: d.Batch})
	}
	for _, attempt := range d.Attempts {
		// A receipt may be stored after the sync that its push caused.
		events = append(events, event{At: cmp.Or(attempt.SubmittedAt, attempt.ClosedAt), Name: words(attempt.State), Tone: attempt.State, Attempt: &attempt})
	}
	slices.SortStableFunc(events, func(a, b event) int { return b.At.Compare(a.At) })
	return events
}
