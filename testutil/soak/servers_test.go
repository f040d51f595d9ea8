package soak

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// startServers runs two stream servers on one PostgreSQL, and returns once both are ready.
func (c *campaign) startServers() {
	location, err := url.Parse(c.database.NewDatabase(c.t))
	require.NoError(c.t, err)
	database, ports := location.Host, clitest.FreePortBase(c.t)
	for i := range 2 {
		s := &service{name: fmt.Sprint("server", i)}
		location.Host = strings.TrimPrefix(c.linkFrom(s, database), "http://")
		address := loopback(ports + 2*i)
		args := slices.Concat([]string{
			"serve", "--db", location.String(), "--http-address", address, "--grpc-address", loopback(ports + 2*i + 1),
			"--listener-lease", "3s", "--checkpoint-interval", "2s",
		}, c.nodeFlags(s))
		s.command = func(ctx context.Context) *exec.Cmd { return c.vstreamd(ctx, c.home, args...) }
		c.supervise(s)
		c.servers = append(c.servers, address)
		c.await(s.name, func() bool { return isReady(address) })
	}
}

func (c *campaign) stopDatabase() (undo func()) {
	c.database.Stop()
	return c.database.Start
}

// serverURLs returns the servers' addresses through links that become the service's.
func (c *campaign) serverURLs(s *service) (urls []string) {
	for _, address := range c.servers {
		urls = append(urls, c.linkFrom(s, address))
	}
	return urls
}

func repeated(flag string, values []string) (args []string) {
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}

func (c *campaign) prefixes() (prefixes []string) {
	for _, key := range append([]string{forker}, publisherKeys...) {
		prefixes = append(prefixes, c.addresses[key]+"/")
	}
	return prefixes
}

// startServerReaders runs each kind of reader that needs no node.
func (c *campaign) startServerReaders() {
	s := &service{name: "follow-servers"}
	c.follow(s, &history{}, slices.Concat(repeated("--server", c.serverURLs(s)), c.streamIDs()))

	// The archive begins before the first publisher does, and not at the chain's start.
	from := c.height.Load()
	s = &service{name: "follow-prefix"}
	c.follow(s, &history{ownOnly: true},
		slices.Concat(repeated("--server", c.serverURLs(s)), repeated("--prefix", c.prefixes()), []string{"--from-height", fmt.Sprint(from)}))

	c.startJavaScript()
	c.startEventSource(from)
	c.startListener(from)
}

// startEventSource subscribes as a browser does, resuming with Last-Event-ID on each server in turn.
func (c *campaign) startEventSource(from int64) {
	h := c.newHistory(&history{name: "Server-Sent Events", ownOnly: true})
	query := url.Values{"prefix": c.prefixes(), "from_height": {fmt.Sprint(from)}}.Encode()
	record := c.entryLines(h)
	var lastID string
	connect := func(server string) {
		req, err := http.NewRequestWithContext(c.ctx, http.MethodGet, "http://"+server+"/v1/subscribe?"+query, nil)
		require.NoError(c.t, err)
		if lastID != "" {
			req.Header.Set("Last-Event-ID", lastID)
		}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return
		}
		defer res.Body.Close()
		h.add(event{kind: resumed})
		fields := map[string]string{}
		for lines := bufio.NewReader(res.Body); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			if name, value, found := strings.Cut(strings.TrimSpace(line), ": "); found {
				fields[name] = value
				continue
			}
			switch fields["event"] {
			case "entry":
				record([]byte(fields["data"]))
			case "checkpoint":
				var checkpoint struct{ Height int64 }
				assert.NoError(c.t, json.Unmarshal([]byte(fields["data"]), &checkpoint))
				h.add(event{kind: checkpointed, height: checkpoint.Height})
				h.allDurable()
				lastID = fields["id"]
			case "gap":
				c.t.Errorf("the archive has a gap, though a node prunes nothing: %s", fields["data"])
			}
			clear(fields)
		}
	}
	c.tasks.Go(func() {
		for turn := 0; c.sleep(restartDelay); turn++ {
			connect(c.servers[turn%len(c.servers)])
		}
	})
}

// startListener consumes a durable listener in this process, and refuses every seventh batch.
func (c *campaign) startListener(from int64) {
	h := c.newHistory(&history{name: "listener", ownOnly: true})
	token, err := os.ReadFile(filepath.Join(c.home, "config", "server-token"))
	require.NoError(c.t, err)
	consumer := &service{name: "listener"} // it has no process, so only its links are harmed
	c.services = append(c.services, consumer)
	listeners, err := listener.New(listener.Config{Servers: c.serverURLs(consumer), Token: strings.TrimSpace(string(token))})
	require.NoError(c.t, err)
	_, err = listeners.Create(c.ctx, listener.Definition{Name: "soak", FromHeight: from, Filters: []filter.Filter{{Prefixes: c.prefixes()}}})
	require.NoError(c.t, err)

	c.tasks.Go(func() {
		count := 0
		for batch, err := range listeners.Consume(c.ctx, "soak") {
			if c.ctx.Err() != nil || !assert.NoError(c.t, err) {
				return
			}
			h.add(event{kind: resumed})
			for _, entry := range batch.Entries {
				h.deliver(entry)
			}
			if count++; count%7 == 0 {
				_ = batch.Nack(c.ctx) // it comes again either way
			} else if batch.Ack(c.ctx) == nil {
				for _, entry := range batch.Entries {
					h.add(event{kind: madeDurable, stream: entry.Stream, last: entry.Sequence})
				}
			}
		}
	})
}
