package main

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/synchint/synchint/internal/config"
	"github.com/synchint/synchint/internal/sandbox"
	"github.com/synchint/synchint/providers"
	"github.com/synchint/synchint/providers/fake"
)

// Fakes is a child that runs the four fake providers, and notes whose push arrives when.
type Fakes struct {
	servers sandbox.Fakes

	mu       sync.Mutex
	users    map[string]int // by token
	arrivals arrivals
}

// Access is what a sender needs to reach one fake.
type Access struct {
	config.Slot
	// Keys is Slot as YAML.
	Keys     string
	Platform providers.Platform
}

// Start starts the fakes, with their credentials in a folder.
func (f *Fakes) Start(folder string, bySlot *map[string]Access) (err error) {
	f.users = map[string]int{}
	f.servers, err = sandbox.StartFakes(folder, fake.Options{Lean: true})
	for slot, server := range f.servers {
		(*bySlot)[slot] = Access{server.Slot, server.Keys(), server.Platform}
		server.OnSubmission(f.note)
	}
	return err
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
	// Uneven answers as unevenNote says.
	Uneven bool
}

// Behave changes how a fake answers.
func (f *Fakes) Behave(behaviour Behaviour, _ *None) error {
	reply := fake.Accept
	if behaviour.Down {
		reply = fake.Unavailable
	}
	choose := func(fake.Submission) fake.Reply { return reply.After(behaviour.Delay) }
	if behaviour.Uneven {
		choose = unevenReply
	}
	f.servers[behaviour.Slot].SetDefault(choose)
	return nil
}

const unevenNote = "An answer takes 5 to 45 ms, and one in a hundred takes 500 ms. Two in a hundred say that the token is dead."

func unevenReply(fake.Submission) fake.Reply {
	delay := 5*time.Millisecond + rand.N(40*time.Millisecond)
	switch rand.N(100) {
	case 0:
		return fake.Accept.After(500 * time.Millisecond)
	case 1, 2:
		return fake.DeadToken.After(delay)
	default:
		return fake.Accept.After(delay)
	}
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
