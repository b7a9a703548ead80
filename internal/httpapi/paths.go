package httpapi

import "github.com/synchint/synchint/devices"

const (
	tenantPath    = "/v1/tenants/{tenant}"
	recipientPath = tenantPath + "/recipients/{recipient}"
	devicePath    = recipientPath + "/devices/{device}"
	attemptPath   = tenantPath + "/attempts/{id}"
)

// The parameters of those paths. huma fills an embedded struct only if its type is exported.
type (
	// TenantPath names a tenant.
	TenantPath struct {
		Tenant string `path:"tenant"`
	}
	// RecipientPath names a recipient.
	RecipientPath struct {
		TenantPath
		Recipient string `path:"recipient"`
	}
	// DevicePath names a device.
	DevicePath struct {
		RecipientPath
		Device string `path:"device"`
	}
	// AttemptPath names an attempt.
	AttemptPath struct {
		TenantPath
		ID string `path:"id" doc:"The attempt's id, a UUID."`
	}
)

func (p DevicePath) name() devices.Name {
	return devices.Name{Tenant: p.Tenant, Recipient: p.Recipient, Device: p.Device}
}
