//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/synchint/synchint/invalidation"
	"github.com/synchint/synchint/pipeline"
)

// rule names a way to break a promise.
type rule string

const (
	lostWakeUp         rule = "lost-wake-up"
	secondSubmission   rule = "second-submission"
	originWoken        rule = "origin-woken"
	pushAfterRevoke    rule = "push-after-revocation"
	liveTokenKilled    rule = "live-token-killed"
	secretLeaked       rule = "secret-leaked"
	rollbackLeaked     rule = "rollback-leaked"
	falseRecord        rule = "false-record"
	needlessQuarantine rule = "needless-quarantine"
	strayPush          rule = "stray-push"
	noConvergence      rule = "no-convergence"
	processDied        rule = "process-died"
)

type violation struct {
	rule   rule
	detail string
}

type report func(broken rule, format string, args ...any)

// check judges a history that has converged. Each rule holds under any timing, so a slow machine
// cannot break one.
func check(h *history, hidden *secrets) (found []violation) {
	report := func(broken rule, format string, args ...any) {
		found = append(found, violation{broken, fmt.Sprintf(format, args...)})
	}
	for _, d := range h.devices {
		reportDevice := func(broken rule, format string, args ...any) {
			report(broken, "%s (%s): %s", d.deviceName, d.slot, fmt.Sprintf(format, args...))
		}
		d.checkWakeUps(reportDevice)
		d.checkCauses(reportDevice)
		d.checkRevocations(reportDevice)
		d.checkRecords(reportDevice, h.uncertain)
	}
	for _, stray := range h.strays {
		report(strayPush, "%s", stray)
	}
	h.checkMessages(report, hidden)
	for name, text := range h.texts {
		if hidden.foundIn(text) {
			report(secretLeaked, "%s holds a token or a credential", name)
		}
	}
	slices.SortFunc(found, func(a, b violation) int { return strings.Compare(string(a.rule)+a.detail, string(b.rule)+b.detail) })
	return found
}

// isCause reports whether the change may wake the device.
func (d *device) isCause(c change) bool { return c.committed && c.origin != d.deviceName }

// isOwed reports whether it must.
func (d *device) isOwed(c change) bool {
	if !d.isCause(c) || d.revoked || d.removed || c.revision <= d.synced[c.topic] {
		return false
	}
	// A verdict on its token excuses every change but those that came after the device had enrolled again.
	last := d.enrollments[len(d.enrollments)-1]
	return !slices.ContainsFunc(d.pushes, func(p push) bool {
		return (p.provesDeath() || p.answer == paused) && (p.to == last || c.began.Before(last.from))
	})
}

// wokenAt returns when the first push that could carry the change arrived.
func (d *device) wokenAt(c change) (time.Time, bool) {
	for _, p := range d.pushes {
		if p.at.After(c.began) && p.answer != refused {
			return p.at, true
		}
	}
	return time.Time{}, false
}

func (a attempt) covers(c change) bool {
	i := slices.Index(a.topics, c.topic)
	return i >= 0 && a.revisions[i] >= c.revision
}

// checkWakeUps is P1 and P4. A change needs an attempt, and a push unless that attempt is on record as
// having ended without a sure one.
func (d *device) checkWakeUps(report report) {
	for _, c := range d.changes {
		if !d.isOwed(c) {
			continue
		}
		_, woken := d.wokenAt(c)
		if !slices.ContainsFunc(d.attempts, func(a attempt) bool {
			return a.covers(c) && (woken && a.tries > 0 || a.state == "quarantined" || a.state == "failed" && a.tries >= maxTries)
		}) {
			report(lostWakeUp, "%s revision %d woke nothing; its attempts are %v", c.topic, c.revision, d.attempts)
			return
		}
	}
}

// checkCauses is P1, P2 and P5, from outside: each push that was not refused uses up a change.
func (d *device) checkCauses(report report) {
	taken, takenIDs := 0, map[string]bool{}
	for _, p := range d.pushes {
		before := func(is func(change) bool) int {
			return count(d.changes, func(c change) bool { return c.began.Before(p.at) && is(c) })
		}
		switch causes := before(d.isCause); {
		case takenIDs[p.id]:
			report(secondSubmission, "attempt %s was sent again without a refusal", p.id)
		case taken < causes:
			if p.answer != refused {
				taken, takenIDs[p.id] = taken+1, p.id != ""
			}
			continue
		case causes == 0 && before(func(c change) bool { return c.committed }) > 0:
			report(originWoken, "it was pushed to when it had made every change itself")
		case causes == 0 && len(d.changes) > 0:
			report(rollbackLeaked, "it was pushed to before any change had committed")
		default:
			report(secondSubmission, "it was pushed to again after %d changes and %d pushes that were not refused", causes, taken)
		}
		return
	}
}

// checkRevocations is P6. Each try needs two answers of yes, one for prepare and one for dispatch.
// Dispatch reads the enrollment between them, so the first must come before that enrollment's end.
func (d *device) checkRevocations(report report) {
	answersBefore := func(t time.Time) int { return count(d.allowed, t.After) }
	for i, p := range d.pushes {
		toToken := count(d.pushes[:i+1], func(q push) bool { return q.to == p.to })
		switch {
		case answersBefore(p.at) < 2*(i+1):
			report(pushAfterRevoke, "push %d came after only %d answers of yes (revoked: %t)", i+1, answersBefore(p.at), d.revoked)
		case !p.to.until.IsZero() && answersBefore(p.to.until) < 2*toToken-1:
			report(pushAfterRevoke, "push %d went to a token that was removed or replaced before the final check", i+1)
		default:
			continue
		}
		return
	}
}

// checkRecords holds the tables to what the product and the providers saw.
func (d *device) checkRecords(report report, uncertain bool) {
	last := d.enrollments[len(d.enrollments)-1]
	if d.recordedDead && !slices.ContainsFunc(d.pushes, func(p push) bool { return p.to == last && p.provesDeath() }) {
		report(liveTokenKilled, "its token is marked dead, and no provider said so")
	}
	answered := func(is answer) int { return count(d.pushes, func(p push) bool { return p.answer == is }) }
	tries, carried := 0, map[change]bool{}
	for _, a := range d.attempts {
		tries += a.tries
		if a.state == "quarantined" && !uncertain {
			report(needlessQuarantine, "an attempt is quarantined (%s), and no fault left a send in doubt", a.reason)
		}
		for i, topic := range a.topics {
			at := slices.IndexFunc(d.changes, func(c change) bool { return c.topic == topic && c.revision == a.revisions[i] })
			switch {
			case at < 0:
				report(falseRecord, "an attempt carries %s revision %d, which never named it", topic, a.revisions[i])
				continue
			case !d.changes[at].committed:
				report(rollbackLeaked, "an attempt carries %s revision %d, which was rolled back", topic, a.revisions[i])
			case carried[d.changes[at]]:
				report(secondSubmission, "two attempts carry %s revision %d", topic, a.revisions[i])
			}
			carried[d.changes[at]] = true
		}
	}
	if submitted := count(d.attempts, func(a attempt) bool { return a.tries > 0 }); len(d.pushes)-answered(refused) > submitted || len(d.pushes) > tries {
		report(secondSubmission, "%d pushes arrived, %d of them refused, for %d attempts with %d tries", len(d.pushes), answered(refused), submitted, tries)
	}
	if recorded := count(d.attempts, func(a attempt) bool { return a.state == "accepted" }); recorded > answered(accepted) {
		report(falseRecord, "%d attempts are recorded as accepted, and the provider accepted %d", recorded, answered(accepted))
	}
}

// checkMessages is P1 and P8 on the broker.
func (h *history) checkMessages(report report, hidden *secrets) {
	rolledBack := map[string]bool{}
	for _, d := range h.devices {
		for _, c := range d.changes {
			rolledBack[c.topic+"@"+strconv.FormatInt(c.revision, 10)] = !c.committed
		}
	}
	for _, m := range h.messages {
		if hidden.foundIn(fmt.Appendf(nil, "%s %v %s", m.subject, m.header, m.data)) {
			report(secretLeaked, "a message on %s holds a token or a credential", m.subject)
		}
		named, err := m.changes()
		if err != nil {
			report(falseRecord, "a message on %s cannot be read: %v", m.subject, err)
		}
		for _, name := range named {
			if rolledBack[name] {
				report(rollbackLeaked, "a message on %s carries %s", m.subject, name)
			}
		}
	}
}

// changes lists what the message announces, each as topic@revision.
func (m message) changes() (named []string, err error) {
	switch {
	case m.isInvalidation():
		var event invalidation.Event
		err = json.Unmarshal(m.data, &event)
		named = append(named, fmt.Sprintf("%s@%v", event.Topic, event.Revision))
	case m.subject == namespace+".work."+pipeline.Intents.Subject():
		var parcel pipeline.Parcel[pipeline.Intent]
		parcel, err = pipeline.Intents.Decode(m.data)
		for _, intent := range parcel.Items {
			named = append(named, fmt.Sprintf("%s@%d", intent.Topic, intent.Revision))
		}
	}
	return named, err
}

func (m message) isInvalidation() bool { return strings.HasPrefix(m.subject, namespace+".inv.") }
