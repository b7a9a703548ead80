//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// build is the programs that a lane runs, made from the checkout at root.
type build struct {
	root, synchint, nats string
}

func (b build) deployed(name string) string { return filepath.Join(b.root, "deploy", "compose", name) }

func moduleRoot(ctx context.Context) (string, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if _, statErr := os.Stat(build{root: root}.deployed("nats.conf")); err != nil || statErr != nil {
		return "", errors.New("run the harness from a checkout of synchint, with go on the PATH")
	}
	return root, nil
}

// newBuild compiles into dir.
func newBuild(ctx context.Context, dir string) (b build, err error) {
	if b.root, err = moduleRoot(ctx); err != nil {
		return b, err
	}
	b.synchint, b.nats = filepath.Join(dir, "synchint"), filepath.Join(dir, "nats-server")
	return b, b.compile(ctx, "-o", dir, "./cmd/synchint", "github.com/nats-io/nats-server/v2")
}

func (b build) compile(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-buildvcs=false", "-ldflags=-s"}, args...)...)
	cmd.Dir = b.root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

// planted compiles synchint with a bug in it, beside the sound one. The checkout is not touched.
func (b build) planted(ctx context.Context, bug plant) (build, error) {
	files, err := bug.apply(b.root)
	if err != nil {
		return b, err
	}
	b.synchint += "-" + bug.name
	replace := map[string]string{}
	for path, text := range files {
		replace[path] = fmt.Sprintf("%s.%d", b.synchint, len(replace))
		err = errors.Join(err, os.WriteFile(replace[path], []byte(text), 0o600))
	}
	overlay, marshalErr := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err := errors.Join(err, marshalErr, os.WriteFile(b.synchint+".json", overlay, 0o600)); err != nil {
		return b, err
	}
	return b, b.compile(ctx, "-overlay", b.synchint+".json", "-o", b.synchint, "./cmd/synchint")
}
