package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	logTailBytes = 2000
)

// cluster is a data folder and the postgres process that serves it.
type cluster struct {
	binaries string
	folder   string
	user     *syscall.Credential
	settings map[string]string
	url      url.URL
	watchdog *watchdog

	mu      sync.Mutex
	process *os.Process   // nil while down
	exited  chan struct{} // closed when process has ended
	removed bool
}

func newCluster(ctx context.Context, options Options) (_ *cluster, err error) {
	c := &cluster{}
	if c.binaries, err = findBinaries(); err != nil {
		return nil, err
	}
	if c.user, err = serverUser(); err != nil {
		return nil, err
	}
	// Not TMPDIR, which may be too long for a socket's path or closed to the server's user. The
	// folder's mode 0700 is what guards the socket.
	if c.folder, err = os.MkdirTemp("/tmp", "synchint-pg-"); err != nil {
		return nil, err
	}
	if c.watchdog, err = newWatchdog(c.folder); err != nil {
		return nil, errors.Join(err, os.Remove(c.folder))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.remove())
		}
	}()
	password := rand.Text()
	if err := c.configure(options, password); err != nil {
		return nil, err
	}
	if err := c.initialize(ctx, password); err != nil {
		return nil, err
	}
	return c, c.start(ctx)
}

func (c *cluster) configure(options Options, password string) error {
	c.settings = map[string]string{
		"unix_socket_directories": c.folder,
		"listen_addresses":        "",
		"port":                    "5432",
		"max_connections":         "300",
	}
	if !options.Durable {
		c.settings["fsync"], c.settings["full_page_writes"] = "off", "off"
	}
	c.url = url.URL{Scheme: "postgres", User: url.User("postgres"), Path: "/postgres",
		RawQuery: "host=" + c.folder + "&port=5432&sslmode=disable"}
	if options.TCP {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer free.Close()
		c.url.User, c.url.Host, c.url.RawQuery = url.UserPassword("postgres", password), free.Addr().String(), "sslmode=disable"
		c.settings["listen_addresses"], c.settings["port"] = c.url.Hostname(), c.url.Port()
	}
	maps.Copy(c.settings, options.Settings)
	return nil
}

func (c *cluster) initialize(ctx context.Context, password string) error {
	passwordFile := filepath.Join(c.folder, "password")
	if err := os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
		return err
	}
	if c.user != nil {
		for _, path := range []string{passwordFile, c.folder} {
			if err := os.Chown(path, int(c.user.Uid), int(c.user.Gid)); err != nil {
				return err
			}
		}
	}
	out, err := c.command(ctx, "initdb", "--username=postgres", "--pwfile="+passwordFile, "--auth-local=trust",
		"--auth-host=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", errors.Join(err, ctx.Err()), out)
	}
	return nil
}

func (c *cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(c.binaries, program), args...)
	cmd.Dir = c.folder
	// The caller's PG* variables stay out. On macOS postgres does not start without a locale.
	cmd.Env = []string{"PGDATA=" + filepath.Join(c.folder, "data"), "LC_ALL=C", "TZ=UTC", "PATH=" + os.Getenv("PATH")}
	// In a group of its own, the server outlasts a Ctrl-C while its clients drain.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.user, Setpgid: true}
	return cmd
}

func (c *cluster) start(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.removed {
		return errors.New("the server has been stopped; start a new one")
	}
	if c.process != nil {
		return nil
	}
	log, err := os.OpenFile(filepath.Join(c.folder, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := c.command(context.WithoutCancel(ctx), "postgres")
	for name, value := range c.settings {
		cmd.Args = append(cmd.Args, "-c", name+"="+value)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	c.watchdog.watch(cmd.Process.Pid)
	exited := make(chan struct{})
	c.process, c.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says more than the status
		c.watchdog.forget()
		close(exited)
	}()
	if err := c.awaitReady(ctx); err != nil {
		c.halt()
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w; its log ends:\n%s", err, text[max(0, len(text)-logTailBytes):])
	}
	return nil
}

func (c *cluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for execute(ctx, c.url, "SELECT") != nil {
		select {
		case <-c.exited:
			return errors.New("postgres exited")
		case <-ctx.Done():
			return fmt.Errorf("postgres did not answer: %w", ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// halt is PostgreSQL's immediate shutdown. SIGKILL would lose the same data, but would leave busy
// backends and shared memory behind.
func (c *cluster) halt() {
	if c.process != nil {
		_ = c.process.Signal(syscall.SIGQUIT) // fails only if it has ended already
		<-c.exited
		c.process = nil
	}
}

func (c *cluster) crash() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halt()
}

func (c *cluster) remove() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.removed {
		return nil
	}
	c.removed = true
	c.halt()
	if err := c.watchdog.finish(); err != nil {
		return fmt.Errorf("remove %s: %w", c.folder, err)
	}
	return nil
}
