package fake

import (
	"slices"
	"sync"
	"time"
)

// Submission is one push that reached the fake whole.
type Submission struct {
	// Token is spelled as NewToken gave it.
	Token string
	// Number counts this token's submissions, from 1.
	Number int
	At     time.Time
	// ID is the apns-id. The other services have none.
	ID string
	// TTL is how long the sender asked for the push to be held. A lean fake leaves it zero.
	TTL time.Duration
	// Credential is the Authorization header.
	Credential string
	// Reply is the answer chosen, which is recorded before it is given.
	Reply Reply
	// Accepted says that the answer was the service's acceptance, and Refused that it was proof of
	// the opposite. With neither, a sender cannot know, and must not send again.
	Accepted, Refused bool
	// Violation says which of the service's rules, or of the hint's (P7), the request broke.
	Violation string
}

// ledger holds the scripts and the records.
type ledger struct {
	mu         sync.Mutex
	scripts    map[string][]Reply
	fallback   func(Submission) Reply
	hook       func(Submission)
	total      int
	counts     map[string]int
	records    []Submission
	byToken    map[string][]int
	violations []string
}

// Script queues replies for a token's next submissions, one each. After them the default applies.
func (l *ledger) Script(token string, replies ...Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scripts[token] = append(l.scripts[token], replies...)
}

// SetDefault chooses the reply to each submission that has none queued. Nil accepts them all.
// The function is called concurrently.
func (l *ledger) SetDefault(choose func(Submission) Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fallback = choose
}

// OnSubmission sets a function to call for each submission, after it is recorded and before it is
// answered. It is called concurrently, and the answer and Close wait for it.
func (l *ledger) OnSubmission(hook func(Submission)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hook = hook
}

// Count returns how many submissions a token has had, whatever their answers.
func (l *ledger) Count(token string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[token]
}

// Total returns the sum of all tokens' counts.
func (l *ledger) Total() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

// Submissions returns a token's records, oldest first. A lean fake has none.
func (l *ledger) Submissions(token string) []Submission {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []Submission
	for _, at := range l.byToken[token] {
		found = append(found, l.records[at])
	}
	return found
}

// All returns every record, oldest first. A lean fake has none.
func (l *ledger) All() []Submission {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records)
}

// Violations returns a line for each request that broke a rule. A correct sender causes none.
func (l *ledger) Violations() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.violations)
}

// unattended reports whether every push is accepted with no call to the user's code.
func (l *ledger) unattended() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fallback == nil && l.hook == nil && len(l.scripts) == 0
}

// decide chooses and records the reply to each push. whole is the reply to the request as such.
func (s *Server) decide(r reading) (pushes []Submission, whole Reply) {
	pushes, whole = r.pushes, s.service.translate(r.refusal)
	for i := range pushes {
		pushes[i].Violation = r.violation
		pushes[i].Reply = s.service.translate(s.choose(&pushes[i], r.refusal))
		if whole.ticket() && !pushes[i].Reply.ticket() {
			whole = pushes[i].Reply
		}
	}
	for i := range pushes {
		push := &pushes[i]
		if own := push.Reply; !whole.ticket() {
			push.Reply = whole.HeldUntil(own.Hold).After(own.Delay)
		}
		push.Accepted, push.Refused = push.Reply.kind == accept, push.Reply.refuses()
	}
	if hook := s.record(pushes, r.violation); hook != nil {
		for _, push := range pushes {
			hook(push)
		}
	}
	return pushes, whole
}

// choose numbers the push and returns its reply. A refused request uses up no script.
func (l *ledger) choose(push *Submission, refusal Reply) Reply {
	l.mu.Lock()
	push.At, push.Number = time.Now(), l.counts[push.Token]+1
	reply, fallback := Accept, l.fallback
	if refusal.kind != accept {
		reply, fallback = refusal, nil
	} else if script := l.scripts[push.Token]; len(script) > 0 {
		reply, fallback, l.scripts[push.Token] = script[0], nil, script[1:]
	}
	l.mu.Unlock()
	if fallback != nil {
		return fallback(*push)
	}
	return reply
}

// record counts and stores in one step, so whoever sees a count finds its record.
func (s *Server) record(pushes []Submission, violation string) (hook func(Submission)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if violation != "" {
		s.violations = append(s.violations, violation)
	}
	s.total += len(pushes)
	for i := range pushes {
		push := &pushes[i]
		push.Number = s.counts[push.Token] + 1
		s.counts[push.Token] = push.Number
		if !s.options.Lean {
			s.byToken[push.Token] = append(s.byToken[push.Token], len(s.records))
			s.records = append(s.records, *push)
		}
	}
	return s.hook
}
