package revsync

import "time"

// schedule decides when a started handle refreshes of its own accord. Everything in this file runs
// under the handle's lock.
type schedule struct {
	wanted Event // the highest announcement that no running fetch answers
	owed   bool  // a fetch is needed whatever was announced
	due    bool  // throttling, jitter and backoff are over
	held   bool  // a server's Retry-After is running

	failures int    // refreshes in a row that failed
	lags     int    // snapshots that fell short of lagging
	lagging  uint64 // the announced revision that they fell short of

	throttle throttle
	jitter   alarm
	catchUp  alarm // for events that the throttle drops
	next     alarm // the retry or the poll
}

// answered is called as a fetch begins, which serves every reason that there was for one.
func (s *schedule) answered() {
	s.wanted, s.owed, s.due, s.held = Event{}, false, false, false
	s.jitter.clear()
	s.catchUp.clear()
	s.next.clear()
}

func (s *schedule) clearSchedule() {
	s.answered()
	s.throttle.clear()
}

func (s *schedule) want(event Event) {
	if event.Revision > s.wanted.Revision {
		s.wanted = event
	}
}

func (h *Handle[T]) behind() bool { return h.owed || h.wanted.Revision > h.local }

func (h *Handle[T]) announce(event Event) {
	h.want(event)
	if t := h.options.Throttling; t.Throttle > 0 && t.NoTrailing && !t.NoLeading {
		h.catchUp.setOnce(&h.mu, patience*t.Throttle, h.wake)
	}
	h.throttle.trigger()
}

func (h *Handle[T]) wakeWithin(jitter time.Duration) {
	if jitter == 0 {
		h.wake()
		return
	}
	h.jitter.setOnce(&h.mu, spread(jitter, 1), h.wake)
}

func (h *Handle[T]) wake() {
	h.due = true
	h.ensureWorker()
}

// plan follows a refresh that was to reach target. It fills in the failure's retry fields, and
// reports whether it gave up on the target.
func (h *Handle[T]) plan(target Event, failure *SyncError) (gaveUp bool) {
	missed := target.Revision > h.local
	var retry time.Duration
	if failure != nil {
		h.failures++
		h.owed = true
		failure.Attempt = h.failures
		if advice := adviceOf(failure.Err); !advice.permanent && h.subscription != nil {
			h.held = advice.wait > 0
			retry = advice.wait + h.retryDelay(h.failures)
			failure.NextDelay = retry
		}
	} else {
		h.failures = 0
		if missed {
			if h.lagging != target.Revision {
				h.lagging, h.lags = target.Revision, 0
			}
			h.lags++
			if gaveUp = h.lags > h.options.MaxLagRetries; gaveUp {
				h.lagging = 0
			} else {
				retry = h.retryDelay(h.lags)
			}
		}
	}
	if h.subscription == nil {
		return gaveUp
	}
	if missed && !gaveUp {
		h.want(target)
	}
	if retry == 0 {
		retry = spread(h.options.PollInterval, 0.2)
	}
	if retry > 0 {
		h.next.set(&h.mu, retry, func() {
			h.owed, h.held = true, false
			h.wake()
		})
	}
	return gaveUp
}

func (h *Handle[T]) retryDelay(n int) time.Duration {
	return spread(backoff(h.options.RetryDelay, h.options.MaxRetryDelay, 2, n), 0.5)
}
