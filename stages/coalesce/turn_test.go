package coalesce

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTurnsByTenantTakeABoundedShareOfABacklog(t *testing.T) {
	const closing = 10 * time.Millisecond
	for stepping, wantGap := range map[time.Duration]time.Duration{
		0: turnInterval, 110 * time.Millisecond: 800 * time.Millisecond, 10 * time.Second: maxTurnInterval,
	} {
		now, turn := time.Now(), turn{afterTenant: "giant"}
		require.False(t, turn.byTenant(now), "no backlog")
		turn.tookOldest(closing, true)

		turn.tookTenants(now, stepping, false, "")
		require.True(t, turn.byTenant(now), "past the last tenant, the turn goes on")
		require.Empty(t, turn.afterTenant)
		turn.tookTenants(now, closing, true, "giant")
		assert.Equal(t, "giant", turn.afterTenant)
		assert.False(t, turn.byTenant(now.Add(wantGap)))
		assert.True(t, turn.byTenant(now.Add(wantGap+time.Millisecond)))
	}
}
