package httpapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

// keyName is the context key of the caller's Key.Name.
type keyName struct{}

// guard admits a request by its headers alone.
func (a *api) guard(ctx huma.Context, next func(huma.Context)) {
	request, w := humago.Unwrap(ctx)
	scheme, secret, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	i := a.keyring.index(strings.TrimSpace(secret))
	switch limit := ctx.Operation().MaxBodyBytes; {
	case i < 0 || !strings.EqualFold(scheme, "Bearer"):
		w.Header().Set("WWW-Authenticate", "Bearer")
		writeProblem(w, http.StatusUnauthorized, "send one of http.api_keys in the header Authorization: Bearer KEY")
	case !a.limiters[i].Allow():
		writeProblem(w, http.StatusTooManyRequests, fmt.Sprintf("a key may make %d requests a second; slow down", requestsPerSecond))
	case !a.keyring.keys[i].Allows(ctx.Param("tenant")):
		writeProblem(w, http.StatusForbidden, "this key may not act on this tenant; use another, or add the tenant to the key's tenants")
	case request.ContentLength > limit:
		writeProblem(w, http.StatusRequestEntityTooLarge, tooLarge(limit))
	default:
		request.Header.Del("Content-Type") // every body is JSON, whatever curl -d calls it
		next(huma.WithValue(ctx, keyName{}, a.keyring.keys[i].Name))
	}
}

// takeTurnsIfLarge bounds the memory that large bodies hold.
func (a *api) takeTurnsIfLarge(ctx huma.Context, next func(huma.Context)) {
	request, w := humago.Unwrap(ctx)
	size := request.ContentLength
	if size < 0 { // a body of unknown length is read until it ends or proves large
		_ = ctx.SetReadDeadline(time.Now().Add(shortTimeout))
		head := &bytes.Buffer{}
		var err error
		if size, err = head.ReadFrom(io.LimitReader(request.Body, largeBodyBytes+1)); err != nil {
			writeProblem(w, http.StatusBadRequest, "the body ended early or came too slowly; send it again")
			return
		}
		request.Body = io.NopCloser(io.MultiReader(head, request.Body))
	}
	if size <= largeBodyBytes {
		next(ctx)
		return
	}
	waiting, cancel := context.WithTimeout(ctx.Context(), shortTimeout)
	defer cancel()
	select {
	case a.largeBodies <- struct{}{}:
		defer func() { <-a.largeBodies }()
		next(ctx)
	case <-waiting.Done():
		writeProblem(w, http.StatusTooManyRequests,
			fmt.Sprintf("%d changes of over %d bytes are being served already; send this one again", maxLargeBodies, largeBodyBytes))
	}
}
