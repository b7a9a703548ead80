package main

import (
	"sync"
	"time"

	"github.com/synchint/synchint/providers/fake"
)

// Fakes is a child that runs the four fake providers, and notes whose push arrives when.
type Fakes struct {
	servers map[string]*fake.Server

	mu       sync.Mutex
	users    map[string]int // by token
	arrivals arrivals
}

// Access is what a sender needs to reach the fakes. URL and CA are by slot.
type Access struct {
	URL                               map[string]string
	CA                                map[string][]byte
	Topic, KeyID, TeamID              string
	ProjectID, ExpoToken, Subject     string
	APNsKey, ServiceAccount, VAPIDKey []byte
}

// Start starts the fakes.
func (f *Fakes) Start(_ None, access *Access) error {
	return attempt(func() {
		lean := fake.Options{Lean: true}
		apple, google, ex, web := must(fake.NewAPNs(lean)), must(fake.NewFCM(lean)), must(fake.NewExpo(lean)), must(fake.NewWebPush(lean))
		f.users, f.servers = map[string]int{}, map[string]*fake.Server{apns: apple.Server, fcm: google.Server, expo: ex.Server, webPush: web.Server}
		*access = Access{
			URL: map[string]string{}, CA: map[string][]byte{},
			Topic: apple.Topic, KeyID: apple.KeyID, TeamID: apple.TeamID, APNsKey: apple.KeyPEM,
			ProjectID: google.ProjectID, ServiceAccount: google.ServiceAccountJSON,
			ExpoToken: ex.AccessToken, Subject: web.Subject, VAPIDKey: web.VAPIDKeyPEM,
		}
		for slot, server := range f.servers {
			access.URL[slot], access.CA[slot] = server.URL, server.CAPEM
			server.OnSubmission(f.note)
		}
	})
}

// note takes a token that was never issued for user -1's, whom nobody expects.
func (f *Fakes) note(push fake.Submission) {
	f.mu.Lock()
	defer f.mu.Unlock()
	user, issued := f.users[push.Token]
	if !issued {
		user = -1
	}
	f.arrivals = append(f.arrivals, Arrival{user, push.At.UnixNano()})
}

// TokenRequest names some users of a slot.
type TokenRequest struct {
	Slot  string
	Users []int
}

// Issue makes a token for each user.
func (f *Fakes) Issue(request TokenRequest, tokens *[]string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	*tokens = mapped(request.Users, func(user int) string {
		token := f.servers[request.Slot].NewToken()
		f.users[token] = user
		return token
	})
	return nil
}

// Behaviour is how one fake answers. With only Slot, it accepts at once.
type Behaviour struct {
	Slot  string
	Delay time.Duration
	Down  bool
}

// Behave changes how a fake answers.
func (f *Fakes) Behave(behaviour Behaviour, _ *None) error {
	reply := fake.Accept
	if behaviour.Down {
		reply = fake.Unavailable
	}
	f.servers[behaviour.Slot].SetDefault(func(fake.Submission) fake.Reply { return reply.After(behaviour.Delay) })
	return nil
}

// Count says how many pushes have arrived since the last Take, whatever their answers.
func (f *Fakes) Count(_ None, count *int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	*count = len(f.arrivals)
	return nil
}

// Take returns the arrivals and forgets them.
func (f *Fakes) Take(_ None, taken *[]Arrival) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	*taken, f.arrivals = f.arrivals, nil
	return nil
}
