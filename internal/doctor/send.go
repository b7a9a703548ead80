package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

// send makes one submission and records nothing, so a wrong setting cannot cost the token.
func (e *exam) send(ctx context.Context, name devices.Name) Finding {
	if !e.migrated || e.keyset == nil {
		return skipped("the migrations and the keyset")
	}
	target, err := store.New(e.pool).Target(ctx, name)
	if err != nil {
		return failed(err, "see `synchint explain TENANT RECIPIENT` for the recipient's devices")
	}
	slot, configured := e.slots[target.Slot]
	if !configured {
		return failed(fmt.Errorf("the device's slot %q is not usable", target.Slot), "configure that slot")
	}
	token, err := e.keyset.Open(target.SealedToken)
	if err != nil {
		return failed(err, "restore the key, or enroll the device again")
	}
	outcome := slot.Provider.Send(ctx, []providers.Push{{ID: uuid.New(), Token: token, Platform: target.Platform,
		Group: target.Group, EnrolledAt: target.EnrolledAt, TTL: slot.HoldFor()}})[0]
	answer := strings.TrimSpace(fmt.Sprintf("%s answered: %s %s", slot.Provider.Info().Name, outcome.Class, outcome.Reason))
	if outcome.Class == providers.Accepted {
		return ok("%s. That is not delivery: watch the device for its sync", answer)
	}
	return Finding{Status: Fail, Detail: answer, Fix: fixFor(outcome)}
}

func fixFor(outcome providers.Outcome) string {
	switch {
	case outcome.Class == providers.TokenDead:
		return "the app is gone or its token has changed; have it enroll again"
	case outcome.Class == providers.Uncertain:
		return "the push may or may not have been taken; check the provider's status and the network"
	case outcome.PauseTarget:
		return "check that the token is for this slot's app and environment; a development build needs the APNs sandbox"
	case outcome.Class == providers.Refused && !outcome.SlotWide:
		return "the provider asks to try later"
	default:
		return "check the slot's credentials, app identity and endpoint, and the clock"
	}
}
