package main

import (
	"context"
	"embed"
	"net/http"
	"path"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/synchint/synchint/devices"
	"github.com/synchint/synchint/invalidation/edgeauth"
)

// public also holds app.js, once the web client is built.
//
//go:embed public
var public embed.FS

type app struct {
	pool    *pgxpool.Pool
	grant   func(ctx context.Context, recipient string) (edgeauth.Grant, error)
	gadgets []gadget
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /api/session", answer(a.signIn))
	mux.Handle("POST /api/edge-token", signedIn(a, func(r *http.Request, who devices.Name) (edgeauth.Grant, error) {
		return a.grant(r.Context(), who.Recipient)
	}))
	mux.Handle("GET /api/notes/{note}", inTransaction(a, getNote))
	mux.Handle("PUT /api/notes/{note}", inTransaction(a, editNote))
	mux.Handle("POST /api/notes/{note}/synced", inTransaction(a, confirmSynced))
	mux.Handle("PUT /api/notes/{note}/members/{member}", inTransaction(a, addMember))
	mux.Handle("DELETE /api/notes/{note}/members/{member}", inTransaction(a, removeMember))
	mux.Handle("GET /api/gadgets", signedIn(a, a.watchGadgets))
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; connect-src 'self' ws://127.0.0.1:*")
		http.ServeFileFS(w, r, public, path.Join("public", r.URL.Path))
	})
	return http.MaxBytesHandler(mux, 64<<10)
}

func signedIn[T any](a *app, handle func(*http.Request, devices.Name) (T, error)) http.Handler {
	return answer(func(r *http.Request) (result T, err error) {
		who, err := a.authenticate(r.Context(), r.Header)
		if err != nil {
			return result, err
		}
		return handle(r, who)
	})
}

// inTransaction runs a signed-in request in one transaction, which any error rolls back.
func inTransaction[T any](a *app, handle func(*http.Request, pgx.Tx, devices.Name) (T, error)) http.Handler {
	return signedIn(a, func(r *http.Request, who devices.Name) (result T, err error) {
		err = pgx.BeginFunc(r.Context(), a.pool, func(tx pgx.Tx) (err error) {
			result, err = handle(r, tx, who)
			return err
		})
		return result, err
	})
}
