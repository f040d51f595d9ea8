package server_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

func get(t *testing.T, url string) (code int, text string) {
	t.Helper()
	res, err := http.Get(url)
	require.NoError(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return res.StatusCode, string(body)
}

func eventually(t *testing.T, condition func() bool, what string) {
	t.Helper()
	for deadline := time.Now().Add(servertest.Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func listenerClient(t *testing.T, url, tokenFile string) *listener.Client {
	token, err := tokenfile.Read(tokenFile)
	require.NoError(t, err)
	c, err := listener.New(listener.Config{Servers: []string{url}, Token: token})
	require.NoError(t, err)
	return c
}

func createListener(t *testing.T, c *listener.Client, name, prefix string) {
	_, err := c.Create(t.Context(), listener.Definition{Name: name, Filters: []filter.Filter{{Prefixes: []string{prefix}}}, FromHeight: 1, Options: listener.Options{BatchSize: 1000}})
	require.NoError(t, err)
}

// consume acknowledges batches until it has so many values, and marks each gap among them.
func consume(ctx context.Context, c *listener.Client, name string, count int) (values []string) {
	ctx, cancel := context.WithTimeout(ctx, servertest.Patience)
	defer cancel()
	for batch, err := range c.Consume(ctx, name) {
		if err != nil {
			return append(values, err.Error())
		}
		for range batch.Gaps {
			values = append(values, "gap")
		}
		for _, entry := range batch.Entries {
			values = append(values, string(entry.Value))
		}
		if batch.Ack(ctx) != nil || len(values) >= count {
			break
		}
	}
	return values
}

// events returns the names and data of a plain subscription's events, apart from
// checkpoints, until it has so many or the subscription ends.
func events(t *testing.T, url string, count int) (all []string) {
	res, err := http.Get(url)
	require.NoError(t, err)
	defer res.Body.Close()
	for reader := sse.NewReader(res.Body); len(all) < count; {
		name, data, err := reader.Next()
		if err != nil {
			break
		} else if name != sse.EventCheckpoint {
			all = append(all, name+" "+string(data))
		}
	}
	return all
}

// editPage changes the first page of an SQLite table or index that has some text.
func editPage(t *testing.T, path, name, text string, edit func(page []byte, at int)) {
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	var numbers string
	require.NoError(t, db.QueryRow("SELECT group_concat(pageno, ' ') FROM dbstat WHERE name = ? AND pagetype = 'leaf'", name).Scan(&numbers))
	require.NoError(t, db.Close())
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	for field := range strings.FieldsSeq(numbers) {
		var number int
		_, _ = fmt.Sscan(field, &number)
		page := file[(number-1)*4096:][:4096]
		if at := bytes.LastIndex(page, []byte(text)); at >= 0 {
			edit(page, at)
			require.NoError(t, os.WriteFile(path, file, 0o600))
			return
		}
	}
	t.Fatalf("no page of %s has %q", name, text)
}

func TestDamageIsShownAndRepaired(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(3)
	var values []string
	for n := range 60 {
		values = append(values, fmt.Sprintf("value-%03d", n+1))
		chain.Publish("oracle/price", values[n])
	}
	height := chain.Advance(4) - 1
	flip := func(page []byte, at int) { page[at+8] ^= 1 }
	const cell = " WHERE stream = 'oracle/price' AND first_sequence = 30"
	for name, damage := range map[string]func(t *testing.T, db string){
		"a changed value": func(t *testing.T, db string) { editPage(t, db, "cells", "value-030", flip) },
		"a lost row":      func(t *testing.T, db string) { execute(t, db, "DELETE FROM cells"+cell) },
		"a lost block": func(t *testing.T, db string) {
			execute(t, db, "DELETE FROM cells WHERE block IN (30, 31); DELETE FROM blocks WHERE sequence IN (30, 31)")
		},
		"a changed index": func(t *testing.T, db string) { editPage(t, db, "cells_by_block", "oracle/price", flip) },
		"a zeroed page": func(t *testing.T, db string) {
			editPage(t, db, "cells", "value-030", func(page []byte, _ int) { clear(page) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := chain.Node()
			s := servertest.Start(t, servertest.OnSim(chain, node))
			s.WaitHeight(height)
			require.NoError(t, s.Close())
			damage(t, s.Config.DB)
			mendsItself := name == "a changed index" // from the table
			if !mendsItself {
				node.Stop()
			}
			s.Restart()
			listeners := listenerClient(t, s.URL(), s.Config.Listeners.TokenFile)
			createListener(t, listeners, "all", "oracle/")
			consumed := make(chan []string, 1)
			go func() { consumed <- consume(t.Context(), listeners, "all", len(values)) }()

			if !mendsItself {
				eventually(t, func() bool {
					info, _ := listeners.Get(t.Context(), "all")
					return strings.Contains(info.Status.Problem, "the archive is damaged")
				}, "the cause in the listener's status")
				sent := events(t, s.URL()+"/v1/subscribe?prefix=oracle/&from_height=1", len(values))
				require.Contains(t, sent[len(sent)-1], "the archive is damaged")
				for i, event := range sent[:len(sent)-1] {
					require.Contains(t, event, values[i])
				}
				code, text := get(t, s.URL()+"/v1/history?stream=oracle/price&sequence=30")
				require.Equal(t, http.StatusServiceUnavailable, code, text)
				code, text = get(t, s.URL()+"/readyz")
				require.Equal(t, http.StatusServiceUnavailable, code)
				require.Contains(t, text, "the archive is damaged")
				_, text = get(t, s.URL()+"/metrics")
				require.Regexp(t, `(?m)^vstream_archive_damaged [1-9]`, text)
				node.Start()
			}
			require.Equal(t, values, <-consumed)
			s.WaitHeight(height)
			requireHistory(t, s.Dial(), "oracle/price", values...)
			_, text := get(t, s.URL()+"/metrics")
			require.Regexp(t, `(?m)^vstream_archive_damage_total [1-9]`, text)
		})
	}
}

func TestADamagedTreeGivesNoPath(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	_, height := publishRange(chain, "oracle/price", 1, 8)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(dbtest.SQLite(t)))
	s.WaitHeight(height)
	path := s.URL() + "/v1/path?stream=oracle/price&sequence=1&log_size=8"
	_, sound := get(t, path)
	require.Contains(t, sound, "log_path")
	execute(t, s.Config.DB+"?_pragma=busy_timeout(60000)", "UPDATE tree SET hash = zeroblob(32) WHERE subtree = 6")
	code, text := get(t, path)
	require.Equal(t, http.StatusServiceUnavailable, code, text)
	eventually(t, func() bool { _, text = get(t, path); return text == sound }, "the tree to be built again")
	s.WaitFor(func(status *serverv1.StatusResponse) bool { return status.Problem == "" })
}
