package invalidation

// Event is the JSON payload of an invalidation. It says only that something newer exists.
type Event struct {
	Topic string `json:"topic"`
	// Revision travels as a decimal string, because JavaScript numbers cannot hold a uint64.
	Revision uint64 `json:"revision,string"`
	// SourceID is the device that made the change. Only that device's own recipient is told.
	SourceID string `json:"sourceId,omitempty"`
	// TimestampMs is when Notify was called, on the database's clock.
	TimestampMs int64 `json:"timestampMs,omitempty"`
}
