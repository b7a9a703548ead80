package edgeauth

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

const (
	calloutSubject = "$SYS.REQ.USER.AUTH"
	xkeyHeader     = "Nats-Server-Xkey"

	// maxWaitingCallouts is about what a few cores answer before the server stops waiting. Clients
	// beyond it are refused, and try again.
	maxWaitingCallouts = 16384
	// maxSubscriptions is for one client. A single wildcard covers all of a recipient's topics.
	maxSubscriptions = 1024
	// maxPayload bounds what the server reads of a publish before it refuses it.
	maxPayload = 1024
)

// Serve answers auth callouts until ctx ends, and then returns nil; it fails if conn is closed first.
// conn must be logged in as one of the server's auth_users. Run it in every replica.
//
// Replicas share a queue group that is named for the namespace. Every deployment on a cluster
// therefore sees each callout, and leaves the tokens of the others unanswered.
func (g *Gate) Serve(ctx context.Context, conn *nats.Conn) error {
	if g.config.Issuer == nil {
		return errors.New("edgeauth: Serve needs Config.Issuer")
	}
	callouts, err := conn.QueueSubscribeSync(calloutSubject, "edgeauth."+g.config.Namespace)
	if err == nil {
		defer func() { _ = callouts.Unsubscribe() }() // fails only on a closed connection
		err = callouts.SetPendingLimits(maxWaitingCallouts, nats.DefaultSubPendingBytesLimit)
	}
	if err == nil {
		var workers errgroup.Group
		for range runtime.GOMAXPROCS(0) { // the work is all signatures
			workers.Go(func() error { return g.work(ctx, callouts) })
		}
		err = workers.Wait()
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("answer auth callouts: %w", err)
}

func (g *Gate) work(ctx context.Context, callouts *nats.Subscription) error {
	for {
		callout, err := callouts.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrSlowConsumer) {
			g.config.Logger.Warn("edge clients are connecting faster than they can be admitted; some must try again")
		} else if err != nil {
			return err
		} else if err := g.answer(callout); err != nil {
			g.config.Logger.Error("an auth callout went unanswered", "error", err)
		}
	}
}

func (g *Gate) answer(callout *nats.Msg) (err error) {
	question, serverKey := callout.Data, callout.Header.Get(xkeyHeader)
	if serverKey != "" {
		if g.config.XKey == nil {
			return errors.New("the server encrypts its callouts; set XKey, or remove xkey from its auth_callout")
		}
		if question, err = g.config.XKey.Open(question, serverKey); err != nil {
			return fmt.Errorf("XKey is not the xkey in the server's auth_callout: %w", err)
		}
	}
	request, err := jwt.DecodeAuthorizationRequestClaims(string(question))
	if err != nil || request.UserNkey == "" {
		return errors.New("the message is not a server's authorization request")
	}

	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	p, refusal := verify(request.ConnectOptions.Token, g.config.Namespace, g.config.Secrets(), time.Now())
	if refusal != nil {
		g.config.Logger.Debug("edge client not admitted", "reason", refusal, "host", request.ClientInformation.Host)
		if errors.Is(refusal, errOtherNamespace) {
			return nil // the server takes the first answer, so a refusal would race with its owner's
		}
		response.Error = refusal.Error()
	} else if response.Jwt, err = g.user(request.UserNkey, p).Encode(g.config.Issuer); err != nil {
		return err
	}

	signed, err := response.Encode(g.config.Issuer)
	if err != nil {
		return err
	}
	reply := []byte(signed)
	if serverKey != "" {
		if reply, err = g.config.XKey.Seal(reply, serverKey); err != nil {
			return err
		}
	}
	return callout.Respond(reply)
}

// user is the whole of P12. NATS takes an empty list to allow everything, so each one is filled.
func (g *Gate) user(key string, p pass) *jwt.UserClaims {
	user := jwt.NewUserClaims(key)
	user.Name, user.Audience = p.prefix, g.config.Account
	user.Expires = p.expires
	user.Sub.Allow.Add(p.prefix + ".>")
	user.Pub.Deny.Add(">")
	user.AllowedConnectionTypes.Add(jwt.ConnectionTypeWebsocket, jwt.ConnectionTypeStandard) // no MQTT, no leaf node
	user.Subs, user.NatsLimits.Payload = maxSubscriptions, maxPayload
	return user
}
