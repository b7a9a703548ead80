package main

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/synchint/synchint"
	"github.com/synchint/synchint/devices"
)

const tenant = "notes"

var errNotMember = refusal{http.StatusForbidden, "you are not a member of this note"}

type note struct {
	Title   string   `json:"title"`
	Body    string   `json:"body"`
	Editor  string   `json:"editor"`
	Members []string `json:"members"`
}

// version is a revision on the wire: a decimal string, since a JSON number cannot hold a uint64.
type version struct {
	Revision uint64 `json:"revision,string"`
}

type snapshot struct {
	version
	Data note `json:"data"`
}

// read takes the revision and the content in one statement, so that they agree.
func read(ctx context.Context, tx pgx.Tx, who devices.Name, id string) (s snapshot, err error) {
	err = tx.QueryRow(ctx, `
		SELECT revision, title, body, coalesce(editor, ''), ARRAY(SELECT member FROM app.members WHERE note = id ORDER BY member)
		FROM app.notes WHERE id = $1`, id).Scan(&s.Revision, &s.Data.Title, &s.Data.Body, &s.Data.Editor, &s.Data.Members)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && !slices.Contains(s.Data.Members, who.Recipient) {
		return snapshot{}, errNotMember
	}
	return s, err
}

// advance gives a note its next revision and tells its members, and anyone joining. It commits or
// rolls back with the change that the caller makes in tx.
func advance(ctx context.Context, tx pgx.Tx, who devices.Name, id string, joining ...string) (version, error) {
	// The row lock comes first, so that revisions rise in commit order and the members are current.
	if _, err := tx.Exec(ctx, `UPDATE app.notes SET revision = revision + 1, editor = $2 WHERE id = $1`, id, who.Recipient); err != nil {
		return version{}, err
	}
	now, err := read(ctx, tx, who, id)
	if err != nil {
		return version{}, err
	}
	return now.version, synchint.Notify(ctx, tx, synchint.Intent{
		Tenant:     tenant,
		Topic:      id,
		Revision:   now.Revision,
		Recipients: append(now.Data.Members, joining...),
		Origin:     synchint.Origin{Recipient: who.Recipient, Device: who.Device},
	})
}

func getNote(r *http.Request, tx pgx.Tx, who devices.Name) (snapshot, error) {
	return read(r.Context(), tx, who, r.PathValue("note"))
}

// editNote replaces the text: the last write wins.
func editNote(r *http.Request, tx pgx.Tx, who devices.Name) (version, error) {
	edit, err := decode[struct{ Body string }](r)
	if err != nil {
		return version{}, err
	}
	next, err := advance(r.Context(), tx, who, r.PathValue("note"))
	if err == nil {
		_, err = tx.Exec(r.Context(), `UPDATE app.notes SET body = $2 WHERE id = $1`, r.PathValue("note"), edit.Body)
	}
	return next, err
}

func addMember(r *http.Request, tx pgx.Tx, who devices.Name) (version, error) {
	id, member := r.PathValue("note"), r.PathValue("member")
	next, err := advance(r.Context(), tx, who, id, member)
	if err == nil {
		_, err = tx.Exec(r.Context(), `INSERT INTO app.members VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, member)
	}
	return next, err
}

// removeMember still names the member in its Notify, so that their open page fetches and is refused.
// Their sleeping devices get no push, since the authority denies it.
func removeMember(r *http.Request, tx pgx.Tx, who devices.Name) (version, error) {
	id, member := r.PathValue("note"), r.PathValue("member")
	if member == who.Recipient {
		return version{}, refusal{http.StatusConflict, "you cannot remove yourself"}
	}
	next, err := advance(r.Context(), tx, who, id)
	if err == nil {
		_, err = tx.Exec(r.Context(), `DELETE FROM app.members WHERE (note, member) = ($1, $2)`, id, member)
	}
	return next, err
}

// confirmSynced spares a device the push for what it already has.
func confirmSynced(r *http.Request, tx pgx.Tx, who devices.Name) (version, error) {
	has, err := decode[version](r)
	if err != nil {
		return version{}, err
	}
	now, err := getNote(r, tx, who)
	if err != nil {
		return version{}, err
	}
	if has.Revision > now.Revision {
		return version{}, refusal{http.StatusBadRequest, "the note has no such revision"}
	}
	return has, synchint.Synced(r.Context(), tx, who, r.PathValue("note"), has.Revision)
}
