package synchint_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	natsgo "github.com/nats-io/nats.go"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/authority"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/localpg"
	"github.com/synchint/synchint/nats"
	"github.com/synchint/synchint/nats/embedded"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/apns"
	"github.com/synchint/synchint/providers/fake"
)

// Report a change in the transaction that makes it. This needs no Service and no NATS.
func ExampleNotify() {
	ctx := context.Background()
	pool, done := exampleDatabase(ctx)
	defer done()

	change := synchint.Intent{Tenant: "acme", Topic: "plan", Recipients: []string{"ann", "bob"},
		Origin: synchint.Origin{Recipient: "ann", Device: "laptop"}}
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, `UPDATE notes SET version = version + 1 WHERE id = $1 RETURNING version`, change.Topic).Scan(&change.Revision)
		if err != nil {
			return err
		}
		return synchint.Notify(ctx, tx, change)
	})
	fmt.Println(change.Revision, err)
	// Output: 1 <nil>
}

// With database/sql, and a product that has no version column.
func ExampleNotifySQL() {
	ctx := context.Background()
	pool, done := exampleDatabase(ctx)
	defer done()
	db, err := sql.Open("pgx", pool.Config().ConnString())
	orPanic(err)
	defer db.Close()

	tx, err := db.BeginTx(ctx, nil)
	orPanic(err)
	_, err = tx.ExecContext(ctx, `UPDATE notes SET body = 'Ship it' WHERE id = 'plan'`)
	orPanic(err)
	revision, err := synchint.NextRevisionSQL(ctx, tx, "acme", "plan")
	orPanic(err)
	orPanic(synchint.NotifySQL(ctx, tx, synchint.Intent{Tenant: "acme", Topic: "plan", Revision: revision, Recipients: []string{"bob"}}))
	fmt.Println(revision, tx.Commit())
	// Output: 1 <nil>
}

// Run the pipeline inside your own program, with a stage of your own. A fake stands in for Apple.
func ExampleNew() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	pool, done := exampleDatabase(ctx)
	defer done()
	logger := slog.New(slog.DiscardHandler)

	server, err := embedded.Start(embedded.Options{Logger: logger}) // or connect to your own NATS
	orPanic(err)
	defer server.Stop()
	conn, err := server.Connect(nats.Options()...)
	orPanic(err)
	defer conn.Close()

	apple, err := fake.NewAPNs(fake.Options{})
	orPanic(err)
	defer apple.Close()
	provider, err := apns.New(apns.Config{Topic: apple.Topic, Environment: apns.Production,
		Key: apple.KeyPEM, KeyID: apple.KeyID, TeamID: apple.TeamID, Endpoint: apple.URL, RootCAs: apple.RootCAs})
	orPanic(err)

	keyset, err := devices.GenerateKeyset() // a real program keeps one, and reads it with devices.ParseKeyset
	orPanic(err)
	service, err := synchint.New(synchint.Config{
		Pool: pool, NATS: conn, PrivateNATS: true, Keyset: keyset, Logger: logger,
		Authority: authority.Func(func(_ context.Context, q authority.Question) (bool, error) { return q.Tenant == "acme", nil }),
		Slots:     map[string]synchint.Slot{"ios": {Provider: provider, Pace: synchint.Pace{Window: new(100 * time.Millisecond)}}},
		CustomStages: []pipeline.Stage{pipeline.NewStage("print", pipeline.Outcomes,
			func(_ context.Context, parcel pipeline.Parcel[pipeline.Outcome]) error {
				for _, outcome := range parcel.Items {
					fmt.Println(outcome.Recipient, outcome.Device, outcome.Class)
				}
				stop()
				return nil
			})},
	})
	orPanic(err)

	orPanic(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return service.Devices().Tx(tx).Enroll(ctx, devices.Enrollment{
			Name: devices.Name{Tenant: "acme", Recipient: "bob", Device: "phone"}, Slot: "ios", Token: providers.NewToken(apple.NewToken())})
	}))
	orPanic(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return synchint.Notify(ctx, tx, synchint.Intent{Tenant: "acme", Topic: "plan", Revision: 1, Recipients: []string{"bob"}})
	}))

	orPanic(service.Run(ctx)) // until ctx ends
	fmt.Println("pushes:", apple.Total())
	// Output:
	// bob phone accepted
	// pushes: 1
}

// Run a stage in a program of its own, which needs only the deployment's NATS.
func ExampleObserver() {
	conn, err := natsgo.Connect("nats://nats.example.com:4222", nats.Options()...)
	orPanic(err)
	defer conn.Close()

	stage := pipeline.NewStage("dead-tokens", pipeline.Outcomes,
		func(ctx context.Context, parcel pipeline.Parcel[pipeline.Outcome]) error {
			for _, outcome := range parcel.Items {
				if outcome.Class == providers.TokenDead {
					fmt.Printf("%q uninstalled on %q\n", outcome.Recipient, outcome.Device)
				}
			}
			return nil
		})
	orPanic(synchint.Observer{NATS: conn, Stages: []pipeline.Stage{stage}}.Run(context.Background()))
}

// exampleDatabase stands in for a product's database: migrated, and with a table of its own.
func exampleDatabase(ctx context.Context) (pool *pgxpool.Pool, done func()) {
	server, err := localpg.Start(ctx, localpg.Options{})
	orPanic(err)
	url, err := server.NewDatabase(ctx)
	orPanic(err)
	pool, err = pgxpool.New(ctx, url)
	orPanic(err)
	orPanic(synchint.Migrate(ctx, pool))
	_, err = pool.Exec(ctx, `CREATE TABLE notes AS SELECT 'plan' AS id, '' AS body, 0::bigint AS version`)
	orPanic(err)
	return pool, func() { pool.Close(); orPanic(server.Stop()) }
}

func orPanic(err error) {
	if err != nil {
		panic(err)
	}
}
