package promises

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/synchint/synchint/authority"
)

// P6: an authority that cannot answer sends nothing, denies nothing and spends no try.

// A product answers from the table members. It has no answer for a recipient without a row, and
// fails the whole question set on one whose row is not a boolean.
const membersSchema = `
CREATE TABLE members (recipient text, allowed text);
CREATE FUNCTION is_member(tenant text, recipient text, device text, topic text) RETURNS boolean LANGUAGE sql STABLE
AS 'SELECT m.allowed::boolean FROM members m WHERE m.recipient = $2'`

// answers is the product's Go code. Like the function, it fails altogether while that has another name.
func (db *database) answers(ctx context.Context, questions []authority.Question) (allowed []*bool, err error) {
	recipients := []string{}
	for _, question := range questions {
		recipients = append(recipients, question.Recipient)
	}
	err = db.pool.QueryRow(ctx, `SELECT ARRAY(SELECT is_member('', unnest($1::text[]), '', ''))`, recipients).Scan(&allowed)
	return allowed, err
}

type goAuthority struct{ db *database }

func (a goAuthority) Check(ctx context.Context, questions []authority.Question) ([]authority.Verdict, error) {
	answers, err := a.db.answers(ctx, questions)
	verdicts := make([]authority.Verdict, len(answers))
	for i, allowed := range answers {
		if allowed != nil {
			verdicts[i] = map[bool]authority.Verdict{true: authority.Allowed, false: authority.Denied}[*allowed]
		}
	}
	return verdicts, err
}

var authorities = map[string]func(*world) (authority.Authority, error){
	"sql": func(w *world) (authority.Authority, error) { return authority.SQL(w.pool, "is_member") },
	"go":  func(w *world) (authority.Authority, error) { return goAuthority{w.database}, nil },
	"http": func(w *world) (authority.Authority, error) {
		server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			var body struct{ Questions []authority.Question }
			decodeErr := json.NewDecoder(request.Body).Decode(&body)
			allowed, err := w.answers(request.Context(), body.Questions)
			if errors.Join(decodeErr, err) != nil || request.Header.Get("Authorization") != "Bearer secret" {
				response.WriteHeader(http.StatusInternalServerError)
				return
			}
			_ = json.NewEncoder(response).Encode(map[string][]*bool{"allowed": allowed})
		}))
		w.t.Cleanup(server.Close)
		return authority.HTTP(server.URL, "secret")
	},
}

func forEachAuthority(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for name, build := range authorities {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec(membersSchema)
			var err error
			w.config.Authority, err = build(w)
			require.NoError(t, err)
			w.config.Delivery.MaxTries = 1
			test(t, w)
		})
	}
}

func TestUnanswerableQuestionDefersItsAttemptAlone(t *testing.T) {
	forEachAuthority(t, func(t *testing.T, w *world) {
		members := crowd("member", 20)
		all := append([]string{"no-row", "bad-cast", "outsider"}, members...)
		w.enroll(all...)
		w.exec(`INSERT INTO members SELECT unnest($1::text[]), 'true' UNION ALL VALUES ('bad-cast', 'maybe'), ('outsider', 'false')`, members)
		w.exec(`ALTER TABLE synchint.breakers ADD CONSTRAINT nothing_trips CHECK (false)`)
		settled := append(each(members, "accepted 1"), "outsider denied 0 unauthorized")
		w.start(append(toSubmitted, "receipts")...) // with no sweeper, the first deferral is the only one
		w.edit(all...)
		w.await(append(settled, "no-row registered 0 authority_unavailable", "bad-cast registered 0 authority_unavailable")...)
		require.Equal(t, len(members), w.submissions())

		w.exec(`UPDATE members SET allowed = 'true'; INSERT INTO members VALUES ('no-row', 'false')`)
		w.start("sweeper")
		w.awaitRetries(append(settled, "no-row denied 0 unauthorized", "bad-cast accepted 1")...)
	})
}

func TestAuthorityOutageKeepsBatchesOpenUntilItEnds(t *testing.T) {
	forEachAuthority(t, func(t *testing.T, w *world) {
		later := crowd("later", 10)
		all := append([]string{"ann"}, later...)
		w.enroll(all...)
		w.exec(`INSERT INTO members SELECT unnest($1::text[]), 'true'`, all)
		w.latchBreakers()
		w.start(toPrepared...)
		w.edit("ann")
		w.await("ann prepared 0")

		w.exec(`ALTER FUNCTION is_member RENAME TO away`)
		w.start("dispatch", "receipts", "sweeper")
		w.await("ann prepared 0 authority_unavailable")
		w.edit(later...)
		w.edit(later...)
		w.awaitCount(len(later), "synchint.batch_topics WHERE revision = 3")
		w.awaitSweep()
		require.Equal(t, []string{"ann prepared 0 authority_unavailable"}, w.attempts())
		require.Zero(t, w.submissions())

		w.exec(`ALTER FUNCTION away RENAME TO is_member`)
		w.halfOpenBreakers()
		w.awaitRetries(each(all, "accepted 1")...)
		assert.Equal(t, slices.Repeat([]int{1}, len(all)), w.sentTo(all...))
	})
}

func TestPanickingAuthorityDefers(t *testing.T) {
	w := newWorld(t)
	w.config.Authority = authority.Func(func(_ context.Context, question authority.Question) (bool, error) {
		if question.Recipient == "cursed" {
			panic("boom")
		}
		return true, nil
	})
	w.enroll("ann", "cursed")
	w.start()
	w.edit("ann", "cursed")
	w.await("ann accepted 1", "cursed registered 0 authority_unavailable")
	assert.Equal(t, []int{1, 0}, w.sentTo("ann", "cursed"))
}

// slowAuthority allows everyone, and needs more than the time limit for a parcel of 300.
type slowAuthority struct{ answered atomic.Int64 }

func (a *slowAuthority) Check(ctx context.Context, questions []authority.Question) ([]authority.Verdict, error) {
	if len(questions) > 100 {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	a.answered.Add(int64(len(questions)))
	return slices.Repeat([]authority.Verdict{authority.Allowed}, len(questions)), nil
}

func TestASlowAuthorityIsAskedSmallerSets(t *testing.T) {
	w, slow := newWorld(t), &slowAuthority{}
	recipients := crowd("user", 300)
	w.enroll(recipients...)
	w.config.Authority = slow
	w.start(toPrepared...)
	w.edit(recipients...)
	w.awaitCount(len(recipients), "synchint.attempts WHERE reason = 'authority_unavailable'")

	w.exec(`DELETE FROM synchint.breakers; UPDATE synchint.attempt_spans SET due_at = now()`) // so that all return in one parcel
	w.start("sweeper")
	w.awaitCount(len(recipients), "synchint.attempts WHERE state = 'prepared'")
	assert.Equal(t, 1, strings.Count(w.log.String(), "the authority failed"))
	assert.EqualValues(t, len(recipients), slow.answered.Load())
}
