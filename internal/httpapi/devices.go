package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/providers"
)

// Preferences say when a device is not to be woken. It is exported for huma's sake.
type Preferences struct {
	Muted           bool      `json:"muted,omitempty" doc:"Send no pushes."`
	SuppressedUntil time.Time `json:"suppressed_until,omitzero" doc:"Send no pushes until then."`
	ExpiresAt       time.Time `json:"expires_at,omitzero" doc:"Send no pushes from then on."`
}

type enrollment struct {
	Slot           string       `json:"slot" doc:"The name of a configured slot."`
	Token          string       `json:"token,omitempty" doc:"The provider's token. Send one of token, subscription and installation_id."`
	Subscription   subscription `json:"subscription,omitempty" doc:"For Web Push: the browser's PushSubscription, as it is."`
	InstallationID string       `json:"installation_id,omitempty" doc:"For FCM: a Firebase installation id."`
	Platform       string       `json:"platform,omitempty" enum:"ios,android,web" doc:"Sets the default pace. Optional if the slot's provider reaches only one."`
	Preferences
}

// subscription is kept as it came, for the provider to check.
type subscription struct{ jsontext.Value }

// Schema implements huma.SchemaProvider.
func (subscription) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true, Required: []string{"endpoint", "keys"},
		Properties: map[string]*huma.Schema{"endpoint": {Type: huma.TypeString}, "keys": {Type: huma.TypeObject, AdditionalProperties: true}}}
}

func (e enrollment) token() (providers.Token, error) {
	var given []string
	if e.Token != "" {
		given = append(given, e.Token)
	}
	if e.InstallationID != "" {
		given = append(given, "fid:"+e.InstallationID)
	}
	if kind := e.Subscription.Kind(); kind == '{' {
		given = append(given, string(e.Subscription.Value))
	} else if len(e.Subscription.Value) > 0 && kind != 'n' {
		return providers.Token{}, store.Invalid("subscription must be a JSON object, as PushSubscription.toJSON() gives it")
	}
	if len(given) != 1 {
		return providers.Token{}, store.Invalid("send exactly one of token, subscription (Web Push) and installation_id (FCM), got %d", len(given))
	}
	return providers.NewToken(given[0]), nil
}

type watermark struct {
	Topic    string   `json:"topic"`
	Revision revision `json:"revision" doc:"The revision that the device has caught up with."`
}

type deviceRequest[T any] struct {
	DevicePath
	Body T
}

func (a *api) routeDevices() {
	route(a, huma.Operation{OperationID: "enroll-device", Method: http.MethodPut, Path: devicePath,
		Summary:     "Enroll a device",
		Description: "Replaces the enrollment, preferences included, and revives a dead or paused one.",
	}, shortTimeout, a.enroll)
	route(a, huma.Operation{OperationID: "remove-device", Method: http.MethodDelete, Path: devicePath,
		Summary:     "Remove a device",
		Description: "Erases its token. Removing an unknown device does nothing.",
	}, shortTimeout, func(ctx context.Context, in *DevicePath) (*noReply, error) {
		return nil, a.Service.Devices().Remove(ctx, in.name())
	})
	route(a, huma.Operation{OperationID: "set-preferences", Method: http.MethodPut, Path: devicePath + "/preferences",
		Summary:     "Replace a device's preferences",
		Description: "Keeps its token. A field that is left out is cleared.",
	}, shortTimeout, func(ctx context.Context, in *deviceRequest[Preferences]) (*noReply, error) {
		return nil, a.Service.Devices().SetPreferences(ctx, in.name(), devices.Preferences(in.Body))
	})
	route(a, huma.Operation{OperationID: "confirm-sync", Method: http.MethodPost, Path: devicePath + "/synced",
		Summary:     "Confirm that a device has synced",
		Description: "It gets no push for changes up to that revision. For a device that was never enrolled, this does nothing.",
	}, shortTimeout, a.synced)
}

func (a *api) enroll(ctx context.Context, in *deviceRequest[enrollment]) (*noReply, error) {
	token, err := in.Body.token()
	if err != nil {
		return nil, err
	}
	return nil, a.Service.Devices().Enroll(ctx, devices.Enrollment{Name: in.name(), Slot: in.Body.Slot, Token: token,
		Platform: providers.Platform(in.Body.Platform), Preferences: devices.Preferences(in.Body.Preferences)})
}

func (a *api) synced(ctx context.Context, in *deviceRequest[watermark]) (*noReply, error) {
	revision, err := in.Body.Revision.parse()
	if err != nil {
		return nil, err
	}
	return nil, a.call.Synced(ctx, in.name(), in.Body.Topic, revision)
}
