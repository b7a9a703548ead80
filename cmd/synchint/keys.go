package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/server"
	"github.com/synchint/synchint/pipeline"
)

type keysCmd struct {
	List    keysListCmd    `cmd:"" help:"List the keys."`
	Add     keysAddCmd     `cmd:"" help:"Step 1: add a key that opens tokens but seals none yet."`
	Promote keysPromoteCmd `cmd:"" help:"Step 2, once every replica has the file: seal with the new key."`
	Reseal  keysResealCmd  `cmd:"" help:"Step 3: move stored tokens to the primary key. Run it again to resume."`
	Remove  keysRemoveCmd  `cmd:"" help:"Step 4: drop a key that no stored token needs."`
}

type keysListCmd struct {
	jsonFlag
}

func (c keysListCmd) Run(env *environment) error {
	file, err := env.load()
	if err != nil {
		return err
	}
	keyset, err := file.ReadKeyset()
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(env.stdout, struct {
			Primary string   `json:"primary"`
			Keys    []string `json:"keys"`
		}{keyset.Primary(), keyset.IDs()})
	}
	for _, id := range keyset.IDs() {
		if id == keyset.Primary() {
			id += "  primary"
		}
		fmt.Fprintln(env.stdout, id)
	}
	return nil
}

func (e *environment) editKeyset(edit func(*devices.Keyset) (*devices.Keyset, error)) (*devices.Keyset, error) {
	file, err := e.load()
	if err != nil {
		return nil, err
	}
	return file.EditKeyset(edit)
}

func newest(keyset *devices.Keyset) string {
	ids := keyset.IDs()
	return ids[len(ids)-1]
}

type keysAddCmd struct{}

func (keysAddCmd) Run(env *environment) error {
	keyset, err := env.editKeyset((*devices.Keyset).Add)
	if err != nil {
		return err
	}
	fmt.Fprintln(env.stdout, newest(keyset))
	fmt.Fprintln(env.stderr, "Key added. Give the file to every replica, then run `synchint keys promote`.")
	return nil
}

type keysPromoteCmd struct {
	ID string `arg:"" optional:"" help:"The key's id. Default: the newest."`
}

func (c keysPromoteCmd) Run(env *environment) error {
	keyset, err := env.editKeyset(func(k *devices.Keyset) (*devices.Keyset, error) {
		if c.ID == "" && len(k.IDs()) == 1 {
			return nil, errors.New("the keyset has only its primary key; run `synchint keys add` first")
		}
		return k.Promote(cmp.Or(c.ID, newest(k)))
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(env.stdout, "Key %s is the primary. Give the file to every replica, then run `synchint keys reseal`.\n", keyset.Primary())
	return nil
}

type keysResealCmd struct{}

func (keysResealCmd) Run(ctx context.Context, env *environment) error {
	return env.withRegistry(ctx, func(_ *config.File, registry *devices.Registry) error {
		// A replica that has not yet seen the promotion may add tokens under the old key meanwhile.
		for passes, resealed := 0, 0; ; passes++ {
			left, err := registry.ToReseal(ctx)
			switch {
			case err != nil:
				return err
			case left == 0:
				fmt.Fprintf(env.stdout, "Resealed %d tokens. Every token is under the primary key.\n", resealed)
				return nil
			case passes == 20:
				return fmt.Errorf("%d more tokens were sealed under an old key meanwhile; give every replica the new file and run this again", left)
			}
			bar := newProgress(env.stderr, "resealing", int64(left))
			if err := registry.Reseal(ctx, func(done int) { resealed += done; _ = bar.Add(done) }); err != nil {
				return err
			}
			_ = bar.Finish()
			pipeline.Sleep(ctx, time.Duration(passes)*20*time.Millisecond)
		}
	})
}

type keysRemoveCmd struct {
	ID string `arg:"" help:"The key's id. Keep a copy for as long as you keep backups that need it."`
}

func (c keysRemoveCmd) Run(ctx context.Context, env *environment) error {
	return env.withRegistry(ctx, func(file *config.File, registry *devices.Registry) error {
		// Straight after a promotion, a running process may still seal a token with the old key.
		if !pipeline.Sleep(ctx, server.KeysetDelay) {
			return ctx.Err()
		}
		_, err := file.EditKeyset(func(keyset *devices.Keyset) (*devices.Keyset, error) {
			without, err := keyset.Remove(c.ID)
			if err != nil {
				return nil, err
			}
			if err = registry.CheckKeyset(ctx, without); errors.Is(err, devices.ErrKeyMissing) {
				return nil, fmt.Errorf("stored tokens still need key %s; run `synchint keys reseal` first", c.ID)
			}
			return without, err
		})
		if err == nil {
			fmt.Fprintf(env.stdout, "Key %s is removed.\n", c.ID)
		}
		return err
	})
}
