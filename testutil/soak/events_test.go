package soak

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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
				h.add(event{kind: gapReported, words: fields["data"]})
			}
			clear(fields)
		}
	}
	c.tasks.Go(func() {
		for turn := 0; c.sleep(restartDelay); turn++ {
			connect(c.servers[turn%len(c.servers)].address)
		}
	})
}
