package devices

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/internal/localpg/pgtest"
	"github.com/synchint/synchint/internal/store"
	"github.com/synchint/synchint/pipeline"
	"github.com/synchint/synchint/providers"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// shapes is a provider that only knows what its tokens look like.
type shapes []providers.Platform

func (s shapes) Info() providers.Info                                     { return providers.Info{Name: "shapes", Platforms: s} }
func (shapes) Ready(context.Context) error                                { return nil }
func (shapes) Send(context.Context, []providers.Push) []providers.Outcome { return nil }
func (shapes) Address(token string) string                                { return strings.ToLower(token) }
func (shapes) CheckToken(token string) error {
	if strings.Contains(token, " ") {
		return errors.New("want no spaces")
	}
	return nil
}

type fixture struct {
	*Registry
	t    *testing.T
	pool *pgxpool.Pool
}

func setup(t *testing.T) fixture {
	t.Parallel()
	pool := pgtest.Pool(t)
	require.NoError(t, store.New(pool).Migrate(t.Context()))
	keyset, err := GenerateKeyset()
	require.NoError(t, err)
	return fixture{NewRegistry(pool, keyset, map[string]pipeline.Slot{
		"ios":    {Provider: shapes{providers.IOS}},
		"shared": {Provider: shapes{providers.IOS}, SharedTokens: true},
		"both":   {Provider: shapes{providers.IOS, providers.Android}},
	}), t, pool}
}

func phone(recipient, token string) Enrollment {
	return Enrollment{Name: Name{Tenant: "acme", Recipient: recipient, Device: "phone"}, Slot: "ios", Token: providers.NewToken(token)}
}

func (f fixture) enroll(e Enrollment) { require.NoError(f.t, f.Enroll(f.t.Context(), e)) }

// token is what a push to this recipient's phone would go to, or empty.
func (f fixture) token(recipient string) string {
	target, err := f.store.Target(f.t.Context(), phone(recipient, "").Name)
	if errors.Is(err, ErrNotFound) {
		return ""
	}
	require.NoError(f.t, err)
	token, err := f.keyset.Open(target.SealedToken)
	require.NoError(f.t, err)
	return token.Reveal()
}

func (f fixture) rotate() (old string) {
	old = f.keyset.Primary()
	added, err := f.keyset.Add()
	require.NoError(f.t, err)
	require.Equal(f.t, old, added.Primary())
	promoted, err := added.Promote(added.IDs()[len(added.IDs())-1])
	require.NoError(f.t, err)
	f.keyset.Replace(promoted)
	return old
}

func TestBadEnrollmentsNameTheFieldAndNotTheToken(t *testing.T) {
	f := setup(t)
	for field, spoil := range map[string]func(*Enrollment){
		"tenant":                 func(e *Enrollment) { e.Tenant = "" },
		"recipient":              func(e *Enrollment) { e.Recipient = "a\x00" },
		"device":                 func(e *Enrollment) { e.Device = strings.Repeat("x", 257) },
		"slot":                   func(e *Enrollment) { e.Slot = "s3cret" },
		"token must be":          func(e *Enrollment) { e.Token = providers.Token{} },
		"token does not fit":     func(e *Enrollment) { e.Token = providers.NewToken("s3cret x") },
		"platform must be one":   func(e *Enrollment) { e.Platform = providers.Web },
		`["ios" "android"] for `: func(e *Enrollment) { e.Slot = "both" },
	} {
		e := phone("ann", "s3cret")
		spoil(&e)
		err := f.Enroll(t.Context(), e)
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, field)
		require.NotContains(t, fmt.Sprintf("%v %#v", e.Token, e.Token), "s3cret")
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestASealedTokenOpensOnlyForItsDeviceAndSlot(t *testing.T) {
	f := setup(t)
	f.enroll(phone("ann", "s3cret"))
	target, err := f.store.Target(t.Context(), phone("ann", "").Name)
	require.NoError(t, err)
	require.NotContains(t, string(target.Sealed), "s3cret")
	for _, move := range []func(*store.SealedToken){
		func(s *store.SealedToken) { s.Tenant = "other" },
		func(s *store.SealedToken) { s.Recipient = "bob" },
		func(s *store.SealedToken) { s.Recipient, s.Device = "annp", "hone" },
		func(s *store.SealedToken) { s.Slot = "shared" },
	} {
		moved := target.SealedToken
		move(&moved)
		_, err := f.keyset.Open(moved)
		require.ErrorIs(t, err, ErrUnreadable)
	}
}

func TestATokenBelongsToItsLastEnrollment(t *testing.T) {
	f := setup(t)
	f.enroll(phone("ann", "abc"))
	f.rotate() // the fingerprint must be found under the old key too
	f.enroll(phone("bob", "ABC"))
	require.Empty(t, f.token("ann"))

	elsewhere := phone("bob", "abc")
	elsewhere.Tenant = "other"
	f.enroll(elsewhere)
	require.Equal(t, "ABC", f.token("bob"))

	for _, recipient := range []string{"cat", "dan"} {
		shared := phone(recipient, "abc")
		shared.Slot = "shared"
		f.enroll(shared)
	}
	require.Equal(t, []string{"ABC", "abc", "abc"}, []string{f.token("bob"), f.token("cat"), f.token("dan")})
}

func TestRacingEnrollmentsLeaveOneHolder(t *testing.T) {
	f := setup(t)
	var racers sync.WaitGroup
	for i := range 12 {
		racers.Go(func() { assert.NoError(t, f.Enroll(t.Context(), phone(fmt.Sprint(i), "abc"))) })
	}
	racers.Wait()
	held := ""
	for i := range 12 {
		held += f.token(fmt.Sprint(i))
	}
	require.Equal(t, "abc", held)
}

func TestCallsFollowTheCallersTransaction(t *testing.T) {
	f, ctx := setup(t), t.Context()
	tx, err := f.pool.Begin(ctx)
	require.NoError(t, err)
	require.NoError(t, f.Tx(tx).Enroll(ctx, phone("ann", "abc")))
	require.NoError(t, tx.Rollback(ctx))
	require.ErrorIs(t, f.SetPreferences(ctx, phone("ann", "").Name, Preferences{Muted: true}), ErrNotFound)

	db := stdlib.OpenDBFromPool(f.pool)
	defer db.Close()
	sqlTx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	inTx := f.SQLTx(sqlTx)
	require.NoError(t, errors.Join(inTx.Enroll(ctx, phone("ann", "abc")), inTx.Enroll(ctx, phone("bob", "def")),
		inTx.SetPreferences(ctx, phone("ann", "").Name, Preferences{ExpiresAt: time.Now()}), inTx.Remove(ctx, phone("bob", "").Name)))
	require.Empty(t, f.token("ann"))
	require.NoError(t, sqlTx.Commit())
	require.Equal(t, []string{"abc", ""}, []string{f.token("ann"), f.token("bob")})
}

func TestAnImportYieldsToAnythingNewer(t *testing.T) {
	f := setup(t)
	f.enroll(phone("live", "live"))
	f.enroll(phone("removed", "removed"))
	require.NoError(t, f.Remove(t.Context(), phone("removed", "").Name))
	day := func(n int) time.Time { return time.Date(2020, 1, n, 0, 0, 0, 0, time.UTC) }
	stored, err := f.Import(t.Context(), []Imported{
		{phone("live", "old"), day(1)}, {phone("live", "undated"), time.Time{}}, {phone("removed", "back"), day(1)},
		{phone("thief", "live"), day(1)},
		{phone("ann", "second"), day(2)}, {phone("ann", "first"), day(1)}, {phone("ann", "third"), day(3)},
		{phone("bob", "third"), day(4)},
	})
	require.NoError(t, err)
	require.Equal(t, []bool{false, false, false, false, true, false, true, true}, stored)
	require.Equal(t, []string{"live", "", "", "third"}, []string{f.token("live"), f.token("removed"), f.token("ann"), f.token("bob")})
}

func TestResealResumesAndFreesTheOldKey(t *testing.T) {
	f, ctx := setup(t), t.Context()
	const count = resealPage + 500
	for from := 0; from < count; from += MaxImport {
		var page []Imported
		for i := range MaxImport {
			page = append(page, Imported{Enrollment: phone(fmt.Sprint(from+i), fmt.Sprint("token", from+i))})
		}
		_, err := f.Import(ctx, page)
		require.NoError(t, err)
	}
	old := f.rotate()
	withoutOld, err := f.keyset.Remove(old)
	require.NoError(t, err)

	interrupted, interrupt := context.WithCancel(ctx)
	require.ErrorIs(t, f.Reseal(interrupted, func(int) { interrupt() }), context.Canceled)
	left, err := f.ToReseal(ctx)
	require.NoError(t, err)
	require.Equal(t, 500, left)
	require.ErrorIs(t, f.CheckKeyset(ctx, withoutOld), ErrKeyMissing)
	require.ErrorContains(t, f.CheckKeyset(ctx, withoutOld), old)

	require.NoError(t, f.Reseal(ctx, func(done int) { left -= done }))
	require.Zero(t, left)
	require.NoError(t, f.CheckKeyset(ctx, withoutOld))
	f.keyset.Replace(withoutOld)
	require.Equal(t, "token1499", f.token("1499"))
	f.enroll(phone("heir", "token7"))
	require.Empty(t, f.token("7"), "fingerprints must move to the new key as well")
}

func TestResealSparesATokenEnrolledMeanwhile(t *testing.T) {
	f := setup(t)
	f.enroll(phone("ann", "before"))
	read, err := f.store.SealedUnder(t.Context(), f.keyset.Primary(), 1)
	require.NoError(t, err)
	f.enroll(phone("ann", "after"))
	require.NoError(t, f.store.Reseal(t.Context(), []store.Resealed{{StoredToken: read[0]}}))
	require.Equal(t, "after", f.token("ann"))
}

func TestAKeyWithTheWrongSecretIsMissingButOneDamagedRowIsNot(t *testing.T) {
	f := setup(t)
	f.enroll(phone("ann", "a"))
	f.enroll(phone("bob", "b"))
	_, err := f.pool.Exec(t.Context(), `UPDATE synchint.devices SET sealed_token = 'damaged' WHERE recipient = 'ann'`)
	require.NoError(t, err)
	require.NoError(t, f.CheckKeyset(t.Context(), f.keyset))

	id := f.keyset.Primary()
	impostor, err := newKeyset(keysetFile{keysetVersion, id, []storedKey{{ID: id, Secret: make([]byte, secretBytes)}}})
	require.NoError(t, err)
	require.ErrorIs(t, f.CheckKeyset(t.Context(), impostor), ErrKeyMissing)
}
