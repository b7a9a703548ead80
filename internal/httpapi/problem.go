package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/synchint/synchint"
)

const retryAfter = "1"

// writeProblem answers a request that reaches no handler.
func writeProblem(w http.ResponseWriter, status int, detail string) {
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", retryAfter)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail))
}

func tooLarge(limit int64) string {
	return fmt.Sprintf("the body is too large: this route takes at most %d bytes. Split a long list of recipients over several changes", limit)
}

// withoutValues rewrites the problems that huma makes itself, which quote the offending value or
// the whole body (P8), so that each has a detail and nothing else.
func withoutValues(ctx huma.Context, _ string, body any) (any, error) {
	problem, ok := body.(*huma.ErrorModel)
	switch {
	case !ok:
	case problem.Status == http.StatusRequestEntityTooLarge:
		problem.Detail = tooLarge(ctx.Operation().MaxBodyBytes)
	case len(problem.Errors) > 0:
		first := problem.Errors[0]
		if problem.Errors = nil; problem.Status == http.StatusUnprocessableEntity {
			problem.Detail = first.Message
			if _, parameter, found := strings.Cut(first.Location, "."); found {
				problem.Detail = fieldName(parameter) + ": " + first.Message
			}
		}
	}
	return body, nil
}

// CallersFault describes an error that the caller can mend. For any other, status is zero.
func CallersFault(err error) (status int, detail string) {
	for condition, status := range map[error]int{
		synchint.ErrInvalid:  http.StatusUnprocessableEntity,
		synchint.ErrNotFound: http.StatusNotFound,
		synchint.ErrConflict: http.StatusConflict,
	} {
		if errors.Is(err, condition) {
			return status, strings.TrimPrefix(err.Error(), condition.Error()+": ")
		}
	}
	return 0, ""
}

// problemFor tells the caller what they can mend. The cause of anything else goes only to the log.
func (a *api) problemFor(operation string, err error) error {
	if _, ok := errors.AsType[huma.StatusError](err); ok {
		return err
	}
	if status, detail := CallersFault(err); status != 0 {
		return huma.NewError(status, detail)
	}
	log := func() { a.Logger.Error("an HTTP request failed", "operation", operation, "error", err) }
	detail := "PostgreSQL is not available; send the request again"
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); errors.Is(err, synchint.ErrSchema) {
		detail = "the database's schema needs migrating; run `synchint migrate`"
	} else if ok && !isOutage(pgErr) {
		log()
		return huma.Error500InternalServerError("the request failed; the server's log has the cause")
	}
	if !errors.Is(err, context.Canceled) {
		a.outageLog.Do(log)
	}
	return huma.ErrorWithHeaders(huma.Error503ServiceUnavailable(detail), http.Header{"Retry-After": {retryAfter}})
}

// isOutage is true of a lost connection, a read-only standby, a refused login, a missing database,
// a lost race, exhausted resources, a lock not to be had, a shutdown and a failing disk.
func isOutage(err *pgconn.PgError) bool {
	return slices.ContainsFunc([]string{"08", "25", "28", "3D", "40", "53", "55", "57", "58"},
		func(class string) bool { return strings.HasPrefix(err.Code, class) })
}
