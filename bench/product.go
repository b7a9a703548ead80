package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/providers"
)

// The product that every contender serves. Its users are numbered, and each has one device.
const productSchema = `
CREATE SCHEMA app;
CREATE TABLE app.members (tenant text, recipient text, PRIMARY KEY (tenant, recipient));
CREATE TABLE app.edits (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, topic text NOT NULL);` + maySync

const maySync = `
CREATE FUNCTION app.may_sync(tenant text, recipient text, device text, topic text) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM app.members m WHERE m.tenant = $1 AND m.recipient = $2) $$`

const (
	mainTenant = "acme"
	deviceName = "phone"
)

func recipient(user int) string { return "u" + strconv.Itoa(user) }

func recipients(users []int) []string { return mapped(users, recipient) }

func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// users returns count numbers, starting at first.
func users(first, count int) []int {
	list := make([]int, count)
	for i := range list {
		list[i] = first + i
	}
	return list
}

// scattered picks count of the first enrolled users, the same ones in every run. Users who share
// a topic are rarely neighbours in a table.
func scattered(count, enrolled int) []int { return rand.New(rand.NewPCG(1, 1)).Perm(enrolled)[:count] }

// enrolled returns a migrated database with so many users, who take the slots in turn.
func (b *bench) enrolled(count int, slots ...string) *database {
	return b.copyOf(fmt.Sprintf("%d devices for synchint on %s", count, strings.Join(slots, " and ")), func(db *database) {
		check(synchint.Migrate(b.ctx, db.Pool))
		b.enroll(db, mainTenant, users(0, count), slots...)
	})
}

func (db *database) addMembers(tenant string, users []int) {
	db.exec("INSERT INTO app.members SELECT $1, unnest($2::text[])", tenant, recipients(users))
}

func (b *bench) enroll(db *database, tenant string, users []int, slots ...string) {
	if len(users) == 0 {
		return
	}
	db.addMembers(tenant, users)
	registry := b.registry(db, slots...)
	tokens := mapped(slots, func(slot string) []string { return b.provider.tokens(slot, slices.Max(users)+1) })
	check(load.Closed(b.ctx, 3, (len(users)+devices.MaxImport-1)/devices.MaxImport, func(ctx context.Context, i int) error {
		part := users[i*devices.MaxImport : min((i+1)*devices.MaxImport, len(users))]
		_, err := registry.Import(ctx, mapped(part, func(user int) devices.Imported {
			return devices.Imported{Enrollment: b.enrollment(tenant, user, slots[user%len(slots)], tokens[user%len(slots)][user])}
		}))
		return err
	}))
}

func (b *bench) registry(db *database, slots ...string) *devices.Registry {
	file := must(config.Load(b.configure(db, settings{slots: slots}).configFile))
	return devices.NewRegistry(db.Pool, must(file.ReadKeyset()), must(file.BuildSlots()))
}

func (b *bench) enrollment(tenant string, user int, slot, token string) devices.Enrollment {
	return devices.Enrollment{
		Name: devices.Name{Tenant: tenant, Recipient: recipient(user), Device: deviceName},
		Slot: slot, Token: providers.NewToken(token), Platform: b.provider.access[slot].Platform,
	}
}

// change returns an intent with a revision above every earlier one.
func (b *bench) change(tenant, topic string, recipients ...string) synchint.Intent {
	return synchint.Intent{Tenant: tenant, Topic: topic, Revision: b.serial.Add(1), Recipients: recipients}
}

func topic(i int) string { return "doc-" + strconv.Itoa(i) }

// notify commits one intent, and returns the moment before it sent COMMIT.
func (db *database) notify(ctx context.Context, intent synchint.Intent) (time.Time, error) {
	return db.commit(ctx, func(tx pgx.Tx) error { return synchint.Notify(ctx, tx, intent) })
}

// steadyLoad is what the writers saw of a run of commits.
type steadyLoad struct {
	// sent and answered are when each COMMIT was.
	sent, answered []time.Time
	achieved       float64
}

// steady commits intents at a fixed rate.
func (db *database) steady(perSecond float64, count int, intent func(i int) synchint.Intent) steadyLoad {
	l := steadyLoad{sent: make([]time.Time, count), answered: make([]time.Time, count)}
	l.achieved = must(load.Open(db.ctx, perSecond, count, func(ctx context.Context, i int) (err error) {
		l.sent[i], err = db.notify(ctx, intent(i))
		l.answered[i] = time.Now()
		return err
	}))
	return l
}

// settle waits until every attempt's outcome is stored.
func (db *database) settle() {
	db.drain("outcomes", `SELECT count(*) FROM synchint.attempts WHERE state IN ('registered', 'prepared', 'submitted', 'refused')`)
}
