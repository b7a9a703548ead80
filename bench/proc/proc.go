// Package proc starts processes and reads what they use. It needs Linux.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Process is a child that dies with its parent.
type Process struct {
	PID  int
	stop context.CancelFunc
	done chan struct{}
}

// Command returns a command, to be set up and passed to Start. Its errors go to ours.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// stopGrace is how long a process has to stop before it is killed.
const stopGrace = 30 * time.Second

// Start runs the command, and calls crashed if it ends before Stop.
func Start(cmd *exec.Cmd, crashed func(error)) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stopping, stop := context.WithCancel(context.Background())
	p := &Process{PID: cmd.Process.Pid, stop: stop, done: make(chan struct{})}
	// Signalling fails only when the process has already ended.
	context.AfterFunc(stopping, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		time.AfterFunc(stopGrace, func() { _ = cmd.Process.Kill() })
	})
	go func() {
		defer close(p.done)
		if _ = cmd.Wait(); stopping.Err() == nil { // ProcessState says how it ended
			crashed(fmt.Errorf("%s ended early: %s", cmd, cmd.ProcessState))
		}
	}()
	return p, nil
}

// Stop ends the process and waits for it. It may be repeated.
func (p *Process) Stop() {
	p.stop()
	<-p.done
}

// PeakMB is the most memory that the process has had resident, in units of 10^6 bytes.
func (p *Process) PeakMB() (float64, error) {
	process, err := procfs.NewProc(p.PID)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / 1e6, err
}

// tick is the unit of CPU time in /proc.
const tick = 10 * time.Millisecond

// CPU is the time used by a process and its children, those that have exited included.
func CPU(pid int) (total time.Duration, err error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return 0, err
	}
	for _, process := range all {
		stat, err := process.Stat()
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH): // it has just exited
		case err != nil:
			return 0, err
		case stat.PID == pid || stat.PPID == pid:
			total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		}
	}
	return total, nil
}

// Parent returns the id of a process's parent.
func Parent(pid int) (int, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return stat.PPID, err
}

// Hardware describes the processor and the memory.
func Hardware() (string, error) {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, err := system.CPUInfo()
	if err != nil {
		return "", err
	}
	memory, err := system.Meminfo()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores of %s, %.0f GB", len(cpus), cpus[0].ModelName, float64(*memory.MemTotalBytes)/1e9), nil
}
