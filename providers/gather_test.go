package providers

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWritesAreGatheredInOrder(t *testing.T) {
	near, far := net.Pipe()
	conn := gather(near)
	defer conn.Close()
	write := func(text string) {
		_, err := io.WriteString(conn, text)
		require.NoError(t, err)
	}
	read := func(limit int) string {
		buffer := make([]byte, limit)
		n, err := far.Read(buffer)
		require.NoError(t, err)
		return string(buffer[:n])
	}
	write("12")
	assert.Equal(t, "1", read(1), "a lone write leaves by itself")
	for range 100 {
		write("ab")
	}
	assert.Equal(t, "2", read(1))
	assert.Equal(t, strings.Repeat("ab", 100), read(1000), "a pipe gives one write to each read")

	require.NoError(t, far.Close())
	var err error
	for err == nil {
		_, err = conn.Write(make([]byte, maxGathered))
	}
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}
