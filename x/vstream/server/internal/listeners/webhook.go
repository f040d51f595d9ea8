package listeners

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/webhook"
)

// serveWebhook makes this server a subscriber of a listener that has a webhook, unless it is one.
func (e *Engine) serveWebhook(d *definition) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !d.hasWebhook() || e.webhooks[d.id] || e.running.Err() != nil {
		return
	}
	e.webhooks[d.id] = true
	e.tasks.Go(func() {
		e.consume(d)
		e.mutex.Lock()
		defer e.mutex.Unlock()
		delete(e.webhooks, d.id)
	})
}

// consume POSTs a listener's batches until the worker ends the subscription.
func (e *Engine) consume(d *definition) {
	ready := make(chan struct{}, 1)
	s := &Subscription{grant: access.Operator, webhook: true, ready: ready}
	if e.attach(s, d) != nil {
		return // The listener has changed, or the server is stopping.
	}
	// A partition's next batch comes while a request is under way only if that one's is void.
	var requests [maxPartitions]struct {
		cancel  context.CancelFunc
		running sync.WaitGroup
	}
	stop := func(partition int) {
		if r := &requests[partition]; r.cancel != nil {
			r.cancel()
			r.running.Wait()
		}
	}
	for {
		switch b, ended := s.Take(); {
		case ended != nil:
			for partition := range requests {
				stop(partition)
			}
			return
		case b == nil:
			<-ready
		default:
			stop(b.step.partition)
			ctx, cancel := context.WithCancel(e.running)
			r := &requests[b.step.partition]
			r.cancel = cancel
			r.running.Go(func() { e.post(ctx, s, b) })
		}
	}
}

func (e *Engine) post(ctx context.Context, s *Subscription, b *Batch) {
	d := b.definition
	// The ID stays the same for the same content, but not over a reset, which is meant to deliver again.
	id := sha256.Sum256(b.step.appendContent(fmt.Appendf(nil, "%d %d %d", d.id, d.revision, b.step.partition)))
	err := e.sender.Send(ctx, webhook.Message{
		URL: d.Options.Webhook.URL, Secret: d.Secret, ID: fmt.Sprintf("msg_%x", id[:16]), Timeout: d.ackTimeout(),
		Body: append(b.AppendMembers(fmt.Appendf(nil, `{"listener":%q,`, d.Name)), '}'),
	})
	if err == nil {
		s.Ack(b.id)
	} else if ctx.Err() == nil {
		s.Nack(b.id, err.Error(), !errors.Is(err, webhook.ErrRejected))
	}
}
