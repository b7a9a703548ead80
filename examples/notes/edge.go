package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/synchint/synchint/invalidation/edgeauth"
)

// synchintAPI is the HTTP API of `synchint serve`. Its key never reaches a page.
type synchintAPI struct{ url, key string }

// grant fetches a short-lived pass to one recipient's invalidations.
func (api synchintAPI) grant(ctx context.Context, recipient string) (grant edgeauth.Grant, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost,
		fmt.Sprintf("%s/v1/tenants/%s/recipients/%s/edge-token", api.url, tenant, url.PathEscape(recipient)), nil)
	if err != nil {
		return grant, err
	}
	request.Header.Set("Authorization", "Bearer "+api.key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return grant, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return grant, fmt.Errorf("edge token: %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&grant)
	return grant, err
}
