package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/synchint/synchint"
)

const (
	foreignKeyViolation = "23503" // only a user's name can cause one
	invalidCharacter    = "22021"
)

// refusal is an error that the caller may read.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func decode[T any](r *http.Request) (body T, err error) {
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return body, refusal{http.StatusBadRequest, err.Error()}
	}
	return body, nil
}

// answer replies with a handler's result as JSON, or with its error as text.
func answer[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		if err != nil {
			refused := refusalFor(r, err)
			http.Error(w, refused.message, refused.status)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_ = json.NewEncoder(w).Encode(result) // fails only if the caller has gone
	})
}

func refusalFor(r *http.Request, err error) refusal {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused
	}
	switch failure, ok := errors.AsType[*pgconn.PgError](err); {
	case ok && failure.Code == foreignKeyViolation:
		return refusal{http.StatusNotFound, "there is no such user"}
	case ok && failure.Code == invalidCharacter, errors.Is(err, synchint.ErrInvalid):
		return refusal{http.StatusBadRequest, "that text cannot be stored"}
	case r.Context().Err() == nil:
		slog.Error("request failed", "route", r.Pattern, "error", err)
	}
	return refusal{http.StatusInternalServerError, "something went wrong"}
}
