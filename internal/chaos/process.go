//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/synchint/synchint/pipeline"
)

// patience bounds every wait. It is generous, since a slow machine breaks no promise.
const patience = 90 * time.Second

// process is a child that can be killed and started again. One goroutine at a time may drive it.
type process struct {
	name string
	// dir holds its log.
	dir  string
	args []string
	// env is all of its environment, so it finds no proxy and no credential of this machine.
	env  []string
	user *syscall.Credential

	cmd    *exec.Cmd
	exited chan struct{}
	// stopping tells an exit that we asked for from one that died records.
	stopping, died atomic.Bool
}

func (p *process) logPath() string { return filepath.Join(p.dir, p.name+".log") }

func (p *process) start() error {
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.Command(p.args[0], p.args[1:]...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", append([]string{"TZ=UTC"}, p.env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user, Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.cmd, p.exited = cmd, exited
	p.stopping.Store(false)
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the status is in ProcessState
		if !p.stopping.Load() {
			p.died.Store(true)
		}
	}()
	return nil
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails only after an exit, which died records
}

func (p *process) kill() {
	if p.cmd != nil {
		p.stopping.Store(true)
		p.signal(syscall.SIGKILL)
		<-p.exited
	}
}

// stop asks for a clean stop, and demands one.
func (p *process) stop(ctx context.Context) error {
	p.stopping.Store(true)
	p.signal(syscall.SIGTERM)
	return p.wait(ctx)
}

func (p *process) wait(ctx context.Context) error {
	select {
	case <-p.exited:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return fmt.Errorf("%s has not exited after %s", p.name, patience)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s ended with %s", p.name, p.cmd.ProcessState)
	}
	return nil
}

// eventually repeats try until it succeeds or patience runs out, and returns its last error.
func eventually(ctx context.Context, try func(context.Context) error) error {
	giveUp := time.Now().Add(patience)
	ctx, cancel := context.WithTimeout(ctx, patience+10*time.Second) // so that the last try can finish
	defer cancel()
	for {
		if err := try(ctx); err == nil || time.Now().After(giveUp) || !pipeline.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

// ports hands out addresses on a loopback IP of one lane's own. Outgoing connections come from
// 127.0.0.1, so none can take the port of a process that is down.
type ports struct {
	ip   string
	held []net.Listener
	err  error
}

func (p *ports) next() string {
	listener, err := net.Listen("tcp", p.ip+":0")
	if err != nil {
		p.err = err
		return ""
	}
	p.held = append(p.held, listener)
	return listener.Addr().String()
}

// release frees the addresses for their servers, and reports any failure to find one.
func (p *ports) release() error {
	for _, listener := range p.held {
		listener.Close()
	}
	p.held = nil
	return p.err
}
