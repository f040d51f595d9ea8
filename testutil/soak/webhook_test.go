package soak

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// startWebhook has the servers POST a listener's batches to this process. An endpoint never
// learns that its answer was stored, so the listener's checkpoint is recorded in place of acks.
func (c *campaign) startWebhook(from int64) {
	s := c.inProcess("webhook")
	h := c.newHistory(&history{name: s.name, ownOnly: true})
	endpoint := httptest.NewUnstartedServer(nil) // requests wait until the secret is known
	c.t.Cleanup(endpoint.Close)
	listeners, info := c.createListener(s, from, listener.Options{
		Partitions: 2, OnGap: listener.Report, MaxRetryDelay: listener.Duration(time.Second),
		Webhook: listener.Webhook{URL: c.linkFrom(s, endpoint.Listener.Addr().String())},
	})
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(info.WebhookSecret, "whsec_"))
	require.NoError(c.t, err)

	var mu sync.Mutex
	var count int
	endpoint.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if count++; err != nil || count%refuseEvery == 0 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		assert.Equal(c.t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), r.Header.Get("Webhook-Signature"))
		if batch := new(listener.Batch); assert.NoError(c.t, json.Unmarshal(body, batch)) {
			h.receive(batch)
		}
	})
	endpoint.Start()

	c.tasks.Go(func() {
		for c.sleep(time.Second) {
			if info, err := listeners.Get(c.ctx, s.name); err == nil {
				h.add(event{kind: checkpointed, height: info.Status.Checkpoint})
			}
		}
	})
}
