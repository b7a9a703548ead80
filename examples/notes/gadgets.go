package main

import (
	"net/http"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
)

// gadget is a simulated device.
type gadget struct {
	devices.Name
	provider string
	// pushes counts what the provider has received for it.
	pushes func() int
}

type gadgetReport struct {
	User     string `json:"user"`
	Provider string `json:"provider"`
	Pushes   int    `json:"pushes"`
	synchint.DeviceStatus
}

// watchGadgets puts each provider's count beside synchint's own account. It shows everyone's
// devices to anyone signed in, which only a demonstration should.
func (a *app) watchGadgets(r *http.Request, _ devices.Name) (reports []gadgetReport, err error) {
	var explanation synchint.Explanation
	for _, g := range a.gadgets {
		if explanation.Recipient != g.Recipient {
			if explanation, err = synchint.Explain(r.Context(), a.pool, g.Tenant, g.Recipient); err != nil {
				return nil, err
			}
		}
		for _, status := range explanation.Devices {
			if status.Device == g.Device {
				reports = append(reports, gadgetReport{g.Recipient, g.provider, g.pushes(), status})
			}
		}
	}
	return reports, nil
}
