package localpg

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// watchScript remembers the last line of its input, the server's process id or nothing. The input
// ends when we close it or die, however we die. Unlike Pdeathsig it works on macOS, and it removes
// the files too.
const watchScript = `
while read -r line; do server=$line; done
if [ -n "$server" ] && kill -QUIT "$server"; then sleep 1; fi
rm -rf "$1"`

// watchdog ends the server and removes its folder once this process is done with them.
type watchdog struct {
	shell *exec.Cmd
	input io.WriteCloser
}

func newWatchdog(folder string) (*watchdog, error) {
	shell := exec.Command("/bin/sh", "-c", watchScript, "synchint-localpg", folder)
	shell.Env = []string{"PATH=/usr/bin:/bin"}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of our Ctrl-C
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &watchdog{shell, input}, shell.Start()
}

func (w *watchdog) watch(pid int) { fmt.Fprintln(w.input, pid) }

// forget keeps the watchdog from signalling a process id that may be reused.
func (w *watchdog) forget() { fmt.Fprintln(w.input) }

func (w *watchdog) finish() error {
	w.input.Close()
	return w.shell.Wait()
}
