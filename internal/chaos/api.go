//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
)

// request returns the reply's body, and an error unless it is a success.
func (l *lane) request(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+l.apiKey)
	request.Header.Set("Content-Type", "application/json")
	response, err := l.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s answered %d: %s", method, url, response.StatusCode, reply)
	}
	return reply, err
}

func (l *lane) awaitReady(ctx context.Context, r replica) error {
	return eventually(ctx, func(ctx context.Context) error {
		_, err := l.request(ctx, http.MethodGet, r.url+"/readyz", nil)
		return err
	})
}

// call makes an API call about a device, on any replica, until one acknowledges it.
func (w *workload) call(ctx context.Context, method string, d *device, body *enrollmentBody) (err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	servers := slices.DeleteFunc(slices.Clone(w.replicas), func(r replica) bool { return !r.servesAPI })
	path := fmt.Sprintf("/v1/tenants/%s/recipients/%s/devices/%s", d.tenant, d.recipient, d.device)
	return eventually(ctx, func(ctx context.Context) error {
		reply, err := w.request(ctx, method, servers[rand.N(len(servers))].url+path, encoded)
		w.update(func() { w.texts["an API reply"] = append(w.texts["an API reply"], reply...) })
		return err
	})
}

type enrollmentBody struct {
	Slot         string          `json:"slot"`
	Platform     string          `json:"platform"`
	Token        string          `json:"token,omitempty"`
	Subscription json.RawMessage `json:"subscription,omitempty"`
}
