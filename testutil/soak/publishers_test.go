package soak

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

const (
	feedName = "feed"
	forks    = 3
	forker   = "forker"
	oracle   = "oracle"

	bid, ask, volume = "bid", "ask", "volume" // the oracle's streams
)

var publisherKeys = []string{"alpha", "beta"}

// ownerKeys are all that have streams.
func ownerKeys() []string { return append([]string{forker, oracle}, publisherKeys...) }

func (c *campaign) feedID(key string) string    { return c.addresses[key] + "/" + feedName }
func (c *campaign) oracleID(name string) string { return c.addresses[oracle] + "/" + name }
func (c *campaign) forkID(n int) string         { return fmt.Sprint(c.addresses[forker], "/fork", n) }

// inputIDs returns the streams that get a value for each line of input, with the name in those values.
func (c *campaign) inputIDs() map[string]string {
	names := map[string]string{c.oracleID(bid): bid, c.oracleID(ask): ask, c.oracleID(volume): volume}
	for _, key := range publisherKeys {
		names[c.feedID(key)] = key
	}
	return names
}

func (c *campaign) streamIDs() []string {
	ids := slices.Sorted(maps.Keys(c.inputIDs()))
	for n := range forks {
		ids = append(ids, c.forkID(n))
	}
	return ids
}

func (c *campaign) prefixes() (prefixes []string) {
	for _, key := range ownerKeys() {
		prefixes = append(prefixes, c.addresses[key]+"/")
	}
	return prefixes
}

func line(key string, n uint64) string { return fmt.Sprintf(`{"from":%q,"n":%d}`, key, n) }

// startPublishers runs "publish" for each key, and the oracle. After any failure each runs
// again, from a line that may well be published already.
func (c *campaign) startPublishers(seen *history) (publishers []*service) {
	c.input.began = time.Now()
	for _, key := range publisherKeys {
		s := &service{name: "publisher-" + key}
		nodes, runs := c.nodeFlags(s), 0
		publishers = append(publishers, c.publish(s, func(n uint64, _ bool) string { return line(key, n) }, func() (uint64, []string) {
			runs++ // it has one node, so each run takes the next
			return seen.reached()[c.feedID(key)], []string{feedName, "--from", key, "--finish", "--node", nodes[1+2*(runs%len(c.nodes))]}
		}))
	}

	s := &service{name: "publisher-" + oracle, publishes: true}
	args := append([]string{"--many", "--from", oracle}, repeated("--node", c.nodeProviders(s))...)
	return append(publishers, c.publish(s, oracleLines, func() (uint64, []string) {
		reached := seen.reached()
		return min(reached[c.oracleID(bid)], reached[c.oracleID(ask)], reached[c.oracleID(volume)]), args
	}))
}

// publish feeds the input to the command. For each run, next returns a sequence that is known
// to be published, and the arguments.
func (c *campaign) publish(s *service, text lineText, next func() (published uint64, args []string)) *service {
	s.ended = func(status int, interrupted bool) bool { return status == 0 && !interrupted }
	s.command = func(ctx context.Context) *exec.Cmd {
		published, args := next()
		first := max(published, 1)
		cmd := c.vstreamd(ctx, c.home, append([]string{"publish", "--first-sequence", fmt.Sprint(first), "--timeout", "15s"}, args...)...)
		if stdin, err := cmd.StdinPipe(); err == nil { // without a pipe it publishes nothing, and the campaign fails
			go c.input.writeFrom(ctx, stdin, text, first)
		}
		return cmd
	}
	return c.supervise(s)
}

// oracleLines are an atomic group of a bid and an ask, and then a volume by itself.
func oracleLines(n uint64, last bool) string {
	kind := client.KindUpdate
	if last {
		kind = client.KindFinish
	}
	entry := func(name string) string {
		return fmt.Sprintf(`{"stream":%q,"value":%q,"kind":%q}`, name, line(name, n), kind)
	}
	return "[" + entry(bid) + "," + entry(ask) + "]\n" + entry(volume)
}

// forkParent makes the second fork one of a fork.
func (c *campaign) forkParent(n int) string {
	if n == 1 {
		return c.forkID(0)
	}
	return c.feedID(publisherKeys[n%len(publisherKeys)])
}

// fork creates the nth fork with one value, and finishes it with another.
func (c *campaign) fork(n int, seen *history) {
	id, name := c.forkID(n), fmt.Sprint("fork", n)
	c.repeatUntil(name, func() bool { return seen.reached()[id] > 0 },
		"tx", "vstream", "fork", name, c.forkParent(n), line(name, 1), "--from", forker, "--gas", "5000000")
	first := seen.reached()[id]
	c.repeatUntil("the end of "+name, func() bool { return seen.reached()[id] > first },
		"tx", "vstream", "finish", name, line(name, 2), "--from", forker)
}
