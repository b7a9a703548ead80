package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/config"
)

func TestTheDefaultListenerIsOnLoopback(t *testing.T) {
	require.Equal(t, "127.0.0.1:8080", ListenAddress(&config.File{}))
	require.Equal(t, ":9000", ListenAddress(&config.File{HTTP: config.HTTP{Listen: ":9000"}}))
}
