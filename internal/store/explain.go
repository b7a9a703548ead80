package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// maxExplained bounds an Explanation's devices. Enrolled ones go first, then the newest.
	maxExplained   = 200
	recentAttempts = 5
)

// Explanation says why each device of a recipient has or has not been woken.
type Explanation struct {
	Tenant    string         `json:"tenant"`
	Recipient string         `json:"recipient"`
	Answer    string         `json:"answer,omitempty" doc:"Given if there are no devices to answer for, or too many to list."`
	Devices   []DeviceStatus `json:"devices" nullable:"false"`
}

// DeviceStatus is a row of the view synchint.device_status, with the device's recent attempts.
type DeviceStatus struct {
	Device          string     `json:"device"`
	Slot            string     `json:"slot"`
	Platform        string     `json:"platform"`
	State           string     `json:"state" enum:"not_enrolled,token_dead,enrollment_expired,paused,muted,suppressed,synced,sending,waiting_for_budget,slot_down,authority_unavailable,retrying,waiting_for_window,queued,accepted,quarantined,denied,skipped,failed,expired,idle"`
	Answer          string     `json:"answer" doc:"The state in plain words, for people. Programs read state."`
	EnrolledAt      time.Time  `json:"enrolled_at"`
	Muted           bool       `json:"muted"`
	SuppressedUntil time.Time  `json:"suppressed_until,omitzero"`
	ExpiresAt       time.Time  `json:"expires_at,omitzero"`
	Batch           *OpenBatch `json:"open_batch,omitempty"`
	LastSyncedAt    time.Time  `json:"last_synced_at,omitzero"`
	Attempts        []Attempt  `json:"recent_attempts" nullable:"false" doc:"The last 5, newest first."`
}

// OpenBatch is the changes that wait for a device.
type OpenBatch struct {
	Topics    []string  `json:"topics" nullable:"false" doc:"The first 100."`
	Size      int       `json:"size" doc:"Counts all its topics."`
	OpenedAt  time.Time `json:"opened_at"`
	DueAt     time.Time `json:"due_at"`
	DueReason string    `json:"due_reason" enum:"window,budget,previous_attempt"`
}

const (
	explainedDevices = `(
    SELECT * FROM synchint.devices WHERE tenant = $1 AND recipient = $2 ORDER BY state <> 'active', enrolled_at DESC LIMIT $3) d`

	selectDeviceStatus = `
SELECT s.device, s.slot, s.platform, s.state, s.answer, s.enrolled_at, s.muted, s.suppressed_until, s.expires_at,
    s.batch_topics, s.batch_size, s.batch_opened_at, s.batch_due_at, coalesce(s.batch_due_reason, ''), s.last_synced_at
FROM ` + explainedDevices + `, LATERAL (
    SELECT * FROM synchint.device_status s WHERE (s.tenant, s.recipient, s.device) = (d.tenant, d.recipient, d.device) OFFSET 0
) s ORDER BY s.device`

	selectRecentAttempts = attemptColumns + ` FROM ` + explainedDevices + `, LATERAL (
    SELECT * FROM synchint.attempt_states WHERE device_id = d.id ORDER BY batch_revision DESC LIMIT $4
) a ORDER BY a.batch_revision DESC`
)

// Explain reads the view synchint.device_status, where the logic lives.
func (s *Store) Explain(ctx context.Context, tenant, recipient string) (Explanation, error) {
	if err := CheckIDs("tenant", tenant, "recipient", recipient); err != nil {
		return Explanation{}, err
	}
	e := Explanation{Tenant: tenant, Recipient: recipient}
	var attempts []Attempt
	err := s.transact(ctx, redoable, func(batch *pgx.Batch) {
		batch.Queue(selectDeviceStatus, tenant, recipient, maxExplained).Query(into(&e.Devices, scanDeviceStatus))
		batch.Queue(selectRecentAttempts, tenant, recipient, maxExplained, recentAttempts).Query(into(&attempts, scanAttempt))
	})
	if err != nil {
		return Explanation{}, explainSchema(err)
	}
	byDevice := map[string][]Attempt{}
	for _, attempt := range attempts {
		byDevice[attempt.Device] = append(byDevice[attempt.Device], attempt)
	}
	for i, device := range e.Devices {
		e.Devices[i].Attempts = append([]Attempt{}, byDevice[device.Device]...)
	}
	switch len(e.Devices) {
	case 0:
		e.Answer = "Not enrolled: this recipient has no devices in this tenant. Check both ids, and that the app enrolls."
	case maxExplained:
		e.Answer = "This recipient may have more devices than are listed. The view synchint.device_status has them all."
	}
	return e, nil
}

func scanDeviceStatus(row pgx.CollectableRow) (d DeviceStatus, err error) {
	var b OpenBatch
	err = row.Scan(&d.Device, &d.Slot, &d.Platform, &d.State, &d.Answer, utc(&d.EnrolledAt), &d.Muted, utc(&d.SuppressedUntil),
		utc(&d.ExpiresAt), &b.Topics, &b.Size, utc(&b.OpenedAt), utc(&b.DueAt), &b.DueReason, utc(&d.LastSyncedAt))
	if b.Size > 0 {
		d.Batch = &b
	}
	return d, err
}

// utcTime scans NULL as the zero time, and keeps within the years that RFC 3339 can write.
type utcTime time.Time

func utc(t *time.Time) *utcTime { return (*utcTime)(t) }

func (t *utcTime) ScanTimestamptz(value pgtype.Timestamptz) error {
	switch moment := value.Time.UTC(); {
	case value.InfinityModifier == pgtype.Infinity || moment.Year() > 9999:
		*t = utcTime(time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC))
	case moment.Year() < 1:
		*t = utcTime{}
	default:
		*t = utcTime(moment)
	}
	return nil
}
