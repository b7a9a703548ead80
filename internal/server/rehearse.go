package server

import (
	"context"
	"errors"
	"io"
	"net"
	"os"

	"github.com/synchint/synchint/internal/config"
)

// Rehearse builds what Run would and runs none of it. It takes free loopback ports and a scratch
// folder, so that it works beside a running process.
func Rehearse(ctx context.Context, file config.File) error {
	logger, err := file.Logger(io.Discard)
	if err = errors.Join(err, checkExposedKeys(&file)); err != nil {
		return err
	}
	file.HTTP.Listen = elsewhere(file.HTTP.Listen)
	if file.NATS.DataDir != "" {
		scratch, err := os.MkdirTemp("", "synchint-rehearsal")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		file.NATS.DataDir, file.NATS.Listen = config.Path(scratch), elsewhere(file.NATS.Listen)
		if file.Edge != nil {
			file.Edge = new(*file.Edge)
			file.Edge.Listen = elsewhere(file.Edge.Listen)
		}
	}
	return Run(ctx, &file, Options{Logger: logger, rehearsal: func(process Process) error {
		if conn := process.Broker.AuthConn; conn != nil && !conn.IsConnected() {
			return errors.New("NATS does not admit edge.auth_user with edge.auth_password; give the login of a user in its auth_callout's auth_users")
		}
		return nil
	}})
}

// elsewhere leaves a malformed address as it is, to be refused.
func elsewhere(address string) string {
	if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
		return address
	}
	return "127.0.0.1:0"
}
