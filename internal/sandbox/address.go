package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
)

var portsGiven atomic.Int32

// FreeAddress returns a loopback address for a server that starts later. It stays below the ports
// that the system hands out, so that none takes it meanwhile.
func FreeAddress() (string, error) {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 20_000+(os.Getpid()*100+int(portsGiven.Add(1)))%10_000)
		listener, err := net.Listen("tcp", address)
		if err == nil {
			return address, listener.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return "", err
		}
	}
}
