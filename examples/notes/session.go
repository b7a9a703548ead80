package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint/devices"
)

// laptop is the device that a page stands for. A real app would name each installation.
const laptop = "laptop"

type session struct {
	Token string   `json:"token"`
	Users []string `json:"users"`
}

// signIn believes the name that it is given. Your own login goes here.
func (a *app) signIn(r *http.Request) (session, error) {
	claim, err := decode[struct{ User string }](r)
	if err != nil {
		return session{}, err
	}
	s := session{Token: rand.Text()}
	err = a.pool.QueryRow(r.Context(), `
		INSERT INTO app.sessions VALUES (sha256($1), $2) RETURNING ARRAY(SELECT name FROM app.users ORDER BY name)`,
		[]byte(s.Token), claim.User).Scan(&s.Users)
	return s, err
}

func (a *app) authenticate(ctx context.Context, header http.Header) (devices.Name, error) {
	who := devices.Name{Tenant: tenant, Device: laptop}
	token := strings.TrimPrefix(header.Get("Authorization"), "Bearer ")
	err := a.pool.QueryRow(ctx, `SELECT name FROM app.sessions WHERE token_hash = sha256($1)`, []byte(token)).Scan(&who.Recipient)
	if errors.Is(err, pgx.ErrNoRows) {
		err = refusal{http.StatusUnauthorized, "sign in first"}
	}
	return who, err
}
