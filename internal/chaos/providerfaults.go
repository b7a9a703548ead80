//go:build linux

package main

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/synchint/synchint/providers/fake"
)

// Without a Retry-After, FCM's rule is to wait a minute.
var throttled = fake.Throttled.WithRetryAfter("1")

var misbehaviours = []fake.Reply{
	throttled, fake.RefusedStream, fake.GoAwayBefore,
	fake.Rejected, fake.BadCredentials, badDeviceToken,
	fake.Unavailable, fake.Unavailable.WithRetryAfter("1"), fake.Raw(http.StatusBadGateway, "Bad Gateway"),
	fake.LostResponse, fake.ResetStream(http2.ErrCodeProtocol), fake.TCPReset, fake.GoAwayAfter, fake.CutOff,
	fake.ProxyPage, fake.Redirect(http.StatusTemporaryRedirect), fake.Silence, fake.Accept.After(sendTimeout + time.Second),
}

// misbehave has every provider answer one push in four wrongly, going round all the ways to do so.
func misbehave(ctx context.Context, i *injection) error {
	turns := map[string]*atomic.Int64{}
	for _, slot := range slotNames {
		turns[slot] = new(atomic.Int64)
		turns[slot].Store(i.random.Int64N(1000))
	}
	return i.trouble(ctx, func(slot string) fake.Reply {
		turn := int(turns[slot].Add(1))
		reply := misbehaviours[turn/4%len(misbehaviours)]
		if turn%4 != 0 || reply == badDeviceToken && slot != "ios" {
			return fake.Accept
		}
		return reply
	})
}

// failProvider has one provider fail every push, which opens its breaker.
func failProvider(ctx context.Context, i *injection) error {
	failures := []fake.Reply{fake.Unavailable, throttled, fake.BadCredentials, fake.TCPReset, fake.Silence}
	failing, failure := slotNames[i.random.IntN(len(slotNames))], failures[i.random.IntN(len(failures))]
	return i.trouble(ctx, func(slot string) fake.Reply {
		if slot == failing {
			return failure
		}
		return fake.Accept
	})
}

func (i *injection) trouble(ctx context.Context, choose func(slot string) fake.Reply) error {
	i.providers.trouble.Store(&choose)
	i.last(ctx)
	i.providers.trouble.Store(nil)
	i.mark()
	return nil
}
