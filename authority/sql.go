package authority

import (
	"context"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5/pgxpool"
)

// A name as it would be written in SQL: one or two identifiers, bare or quoted. Nothing else can
// reach the query.
var functionName = regexp.MustCompile(`^(?:(?:[\pL_][\pL\d_$]*|"[^"\x00]+")\.)?(?:[\pL_][\pL\d_$]*|"[^"\x00]+")$`)

type sqlAuthority struct {
	pool     *pgxpool.Pool
	function string
	query    string
}

// SQL asks the product's own function (tenant text, recipient text, device text, topic text)
// returns boolean, over a whole set of questions in one statement. NULL means unavailable, so
// write it with EXISTS. Declared SETOF boolean, with one row, it can be planned into that statement.
func SQL(pool *pgxpool.Pool, function string) (Authority, error) {
	if !functionName.MatchString(function) {
		return nil, fmt.Errorf("authority function must be a name such as app.may_sync, with no arguments, got %q", function)
	}
	return sqlAuthority{pool, function, `
		SELECT ARRAY(SELECT (SELECT * FROM ` + function + `(q.tenant, q.recipient, q.device, q.topic) answer) FROM (
			SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[])) q(tenant, recipient, device, topic))`}, nil
}

func (a sqlAuthority) Check(ctx context.Context, questions []Question) ([]Verdict, error) {
	n := len(questions)
	tenants, recipients, devices, topics := make([]string, n), make([]string, n), make([]string, n), make([]string, n)
	for i, q := range questions {
		tenants[i], recipients[i], devices[i], topics[i] = q.Tenant, q.Recipient, q.Device, q.Topic
	}
	var answers []*bool
	if err := a.pool.QueryRow(ctx, a.query, tenants, recipients, devices, topics).Scan(&answers); err != nil {
		return nil, fmt.Errorf("authority function %s: %w", a.function, err)
	}
	return verdictsOf(answers), nil
}
