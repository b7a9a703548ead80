package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/providers/fake"
)

const (
	tenant = "acme"
	note   = "plan"
)

var editor = synchint.Origin{Recipient: "ann", Device: "laptop"}

// cast is who shares the note. The scenes name devices by their place in it.
var cast = []device{
	{recipient: "ann", name: "laptop", slot: "web"},
	{recipient: "ann", name: "iphone", slot: "ios"},
	{recipient: "bob", name: "desktop", slot: "web"},
	{recipient: "bob", name: "pixel", slot: "android"},
	{recipient: "cat", name: "tablet", slot: "expo"},
	{recipient: "dan", name: "iphone", slot: "ios"},
}

const (
	annsPhone = 1
	bobsPhone = 3
)

// Tell runs the story, printing to out and logging errors to log.
func Tell(ctx context.Context, out, log io.Writer) error {
	fmt.Fprintln(out, "Starting a scratch PostgreSQL, an embedded NATS, and fakes of APNs, FCM, Expo and Web Push...")
	setup := options(log)
	setup.Pace = unpaced()
	return sandbox.Run(ctx, setup, func(ctx context.Context, box *sandbox.Sandbox) error {
		s, err := newStage(ctx, box, out)
		if err != nil {
			return err
		}
		defer s.close()
		fmt.Fprintf(out, "Four people share a note. Bob also has it open, over a WebSocket. The window is %s, and budgets are off.\n"+
			"Pushes are counted by the fakes; the records are read from synchint's tables.\n", window)
		for i, scene := range scenes {
			fmt.Fprintf(out, "\n%d. %s\n", i+1, scene.title)
			if err := errors.Join(scene.act(ctx, s), s.report(ctx)); err != nil {
				return err
			}
		}
		fmt.Fprintln(out, "\nNext: `synchint demo --serve` keeps a workload running behind the console.")
		return nil
	})
}

var scenes = []struct {
	title string
	act   func(context.Context, *stage) error
}{
	{"Ann makes a burst of 10 edits on her laptop. They become one push per device, and the editing device is skipped.",
		func(ctx context.Context, s *stage) (err error) {
			for range 10 {
				err = errors.Join(err, s.edit(ctx))
			}
			return err
		}},
	{"Ann edits, and Dan is removed from the note before the window ends. He is denied.",
		func(ctx context.Context, s *stage) error {
			if err := s.edit(ctx); err != nil {
				return err
			}
			_, err := s.Pool.Exec(ctx, removeMember, tenant, note, "dan")
			return err
		}},
	{"Bob has uninstalled the app from his Pixel, and APNs's response for Ann's iPhone is lost.\n" +
		"   The dead token is retired, and the push that may have gone out is quarantined.",
		func(ctx context.Context, s *stage) error {
			s.script(bobsPhone, fake.DeadToken)
			s.script(annsPhone, fake.LostResponse)
			return s.edit(ctx)
		}},
	{"Ann's next edit is rolled back, and causes nothing. The quarantined push is not sent again.",
		func(ctx context.Context, s *stage) error {
			tx, err := s.Pool.Begin(ctx)
			if err != nil {
				return err
			}
			return errors.Join(edit(ctx, tx, tenant, note, editor), tx.Rollback(ctx))
		}},
	{"Ann edits again. A new change is a new push, even to the iPhone; the dead token gets none.",
		func(ctx context.Context, s *stage) error { return s.edit(ctx) }},
}

func (s *stage) edit(ctx context.Context) error {
	return pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error { return edit(ctx, tx, tenant, note, editor) })
}

func (s *stage) script(index int, reply fake.Reply) {
	s.Fakes[s.devices[index].slot].Script(s.devices[index].token, reply)
}
