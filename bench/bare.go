package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	firebase "firebase.google.com/go/v4"
	"firebase.google.com/go/v4/messaging"
	webpush "github.com/SherClockHolmes/webpush-go"
	"github.com/golang-jwt/jwt/v5"
	"github.com/sideshow/apns2"
	"github.com/sideshow/apns2/token"
	"golang.org/x/net/http2"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"

	"github.com/synchint/synchint/bench/load"
	"github.com/synchint/synchint/internal/config"
)

const (
	peerInFlight = 900
	expoBatch    = 100
	ttl          = 24 * time.Hour
	collapseID   = "sync"
	hintJSON     = `{"kind":"sync-required","version":"1"}`
)

var hint = map[string]string{"kind": "sync-required", "version": "1"}

// sendFunc makes one request, with the hint that synchint sends. Only Expo's takes several tokens.
type sendFunc func(ctx context.Context, tokens []string) error

func (b *bench) raceBare(subject string, f fanOut) (rate float64) {
	b.scope(func() {
		loop, issued := b.startChild(), b.provider.tokens(f.slot, f.enrolled)
		tokens := mapped(f.woken, func(user int) string { return issued[user] })
		check(loop.Call("BareLoop.Load", BareSetup{f.slot, b.provider.access[f.slot], tokens}, &None{}))
		rate = b.race(subject, f, loop.Process, func() { check(loop.Call("BareLoop.Run", None{}, &None{})) }, func() {})
	})
	return rate
}

// BareLoop is a child that sends from memory, straight through a provider's library.
type BareLoop struct {
	send     sendFunc
	requests [][]string
}

// BareSetup is what BareLoop.Load needs.
type BareSetup struct {
	Slot   string
	Access Access
	Tokens []string
}

// Load does what is not to be timed.
func (l *BareLoop) Load(setup BareSetup, _ *None) error {
	return attempt(func() {
		l.send = map[string]func(Access) sendFunc{apns: bareAPNs, fcm: bareFCM, expo: bareExpo, webPush: bareWebPush}[setup.Slot](setup.Access)
		size := 1
		if setup.Slot == expo {
			size = expoBatch
		}
		l.requests = slices.Collect(slices.Chunk(setup.Tokens, size))
	})
}

// Run sends the first request alone, so that the rest find a connection.
func (l *BareLoop) Run(None, *None) error {
	if err := l.send(context.Background(), l.requests[0]); err != nil {
		return err
	}
	rest := l.requests[1:]
	return load.Closed(context.Background(), peerInFlight/len(l.requests[0]), len(rest), func(ctx context.Context, i int) error {
		return l.send(ctx, rest[i])
	})
}

func read(file config.Path) []byte { return must(os.ReadFile(string(file))) }

// client is on the transport that apns2 itself uses, which dials only as many connections as it needs.
func (a Access) client() *http.Client {
	roots := x509.NewCertPool()
	require(roots.AppendCertsFromPEM(read(a.CAFile)), "the fake's certificate cannot be read")
	return &http.Client{Transport: &http2.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}} //nolint:staticcheck // deprecated, and still what apns2 uses
}

func bareAPNs(a Access) sendFunc {
	client := apns2.NewTokenClient(&token.Token{AuthKey: must(token.AuthKeyFromBytes(read(a.KeyFile))), KeyID: a.KeyID, TeamID: a.TeamID})
	client.Host, client.HTTPClient = a.Endpoint, a.client()
	payload := []byte(`{"aps":{"content-available":1},` + hintJSON[1:])
	return func(ctx context.Context, tokens []string) error {
		response, err := client.PushWithContext(ctx, &apns2.Notification{
			DeviceToken: tokens[0], Topic: a.Topic, CollapseID: collapseID, Expiration: time.Now().Add(ttl),
			PushType: apns2.PushTypeBackground, Priority: apns2.PriorityLow, Payload: payload,
		})
		if err == nil && !response.Sent() {
			return fmt.Errorf("APNs answered %d", response.StatusCode)
		}
		return err
	}
}

func bareFCM(a Access) sendFunc {
	// The project, the client and the credentials are all given, so the SDK looks for no defaults.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, a.client())
	authorized := must(google.JWTConfigFromJSON(read(a.CredentialsFile), "https://www.googleapis.com/auth/firebase.messaging")).Client(ctx)
	app := must(firebase.NewApp(ctx, &firebase.Config{ProjectID: a.ProjectID}, option.WithEndpoint(a.Endpoint+"/v1"), option.WithHTTPClient(authorized)))
	client := must(app.Messaging(ctx))
	return func(ctx context.Context, tokens []string) error {
		_, err := client.Send(ctx, &messaging.Message{
			Token: tokens[0], Data: hint,
			Android: &messaging.AndroidConfig{Priority: "normal", TTL: new(ttl), CollapseKey: collapseID},
			APNS: &messaging.APNSConfig{Payload: &messaging.APNSPayload{Aps: &messaging.Aps{ContentAvailable: true}}, Headers: map[string]string{
				"apns-push-type": "background", "apns-priority": "5", "apns-collapse-id": collapseID,
				"apns-expiration": strconv.FormatInt(time.Now().Add(ttl).Unix(), 10),
			}},
		})
		return err
	}
}

func bareExpo(a Access) sendFunc {
	client := oauth2.NewClient(context.WithValue(context.Background(), oauth2.HTTPClient, a.client()),
		oauth2.StaticTokenSource(&oauth2.Token{AccessToken: a.AccessToken}))
	return func(_ context.Context, tokens []string) error {
		body, err := json.Marshal(mapped(tokens, func(token string) object {
			return object{"to": token, "data": hint, "contentAvailable": true, "priority": "normal", "ttl": ttl.Seconds(), "collapseId": collapseID}
		}))
		if err != nil {
			return err
		}
		_, err = success(client.Post(a.Endpoint+"/--/api/v2/push/send", "application/json", bytes.NewReader(body))) //nolint:bodyclose // success closes it
		return err
	}
}

func bareWebPush(a Access) sendFunc {
	key, encode := must(jwt.ParseECPrivateKeyFromPEM(read(a.VAPIDKeyFile))), base64.RawURLEncoding.EncodeToString
	options := webpush.Options{
		HTTPClient: a.client(), RecordSize: 256, TTL: int(ttl.Seconds()), Topic: collapseID,
		Subscriber:      strings.TrimPrefix(a.Subject, "mailto:"),
		VAPIDPrivateKey: encode(must(key.Bytes())), VAPIDPublicKey: encode(must(key.PublicKey.Bytes())),
	}
	return func(ctx context.Context, tokens []string) error {
		var subscription webpush.Subscription
		if err := json.Unmarshal([]byte(tokens[0]), &subscription); err != nil {
			return err
		}
		_, err := success(webpush.SendNotificationWithContext(ctx, []byte(hintJSON), &subscription, new(options))) //nolint:bodyclose // success closes it
		return err
	}
}
