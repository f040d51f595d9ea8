package listeners

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/webhook"
)

// Create makes a listener and starts it, unless the same one exists.
func (e *Engine) Create(ctx context.Context, grant *access.Grant, wanted listener.Definition) (info listener.Info, err error) {
	d, err := propose(grant, stored{Definition: wanted})
	if err == nil {
		err = e.checkWebhook(ctx, wanted.Options.Webhook)
	}
	if err != nil {
		return info, err
	}
	err = e.archive.Update(ctx, func(tx *archive.Tx) error {
		if err := tx.Lock(); err != nil { // one creation at a time, on all servers
			return err
		}
		secret := ""
		switch existing, err := find(tx, access.Operator, d.Name); {
		case errors.Is(err, listener.ErrNotFound):
			if err := vet(d.Filters); err != nil {
				return err
			}
			if err := e.insert(tx, d); err != nil {
				return err
			}
			secret = d.Secret
		case err != nil:
			return err
		case !existing.within(grant):
			return refuse(listener.ErrConflict, "the name %q is taken; choose another", d.Name)
		case difference(existing.Definition, d.Definition) != "":
			return refuse(listener.ErrConflict, "a listener named %q exists already, and differs in %s; update or delete it, or choose another name",
				d.Name, difference(existing.Definition, d.Definition))
		default:
			d = existing
		}
		info, err = e.describe(tx, d)
		info.WebhookSecret = secret
		return err
	})
	if err == nil {
		e.serveWebhook(d)
	}
	return info, err
}

// propose compiles a definition that a token asks for. A new webhook gets its secret.
func propose(grant *access.Grant, s stored) (*definition, error) {
	if s.Options.Webhook.URL == "" {
		s.Secret = ""
	} else if s.Secret == "" {
		s.Secret = webhook.NewSecret()
	}
	d, err := compile(s)
	switch {
	case err != nil:
		return nil, err
	case !grant.CoversName(d.Name):
		return nil, refuse(listener.ErrForbidden, "the token %q is for listeners whose names start with %q", grant.Name, grant.Listeners)
	case !d.within(grant):
		return nil, refuse(listener.ErrForbidden, "the token %q is for streams that start with one of %q", grant.Name, grant.Prefixes)
	}
	return d, nil
}

// checkWebhook may wait for DNS, so it belongs in no transaction.
func (e *Engine) checkWebhook(ctx context.Context, hook listener.Webhook) error {
	if hook.URL == "" {
		return nil
	}
	if err := e.WebhookAllow.Check(ctx, hook.URL); err != nil {
		return refuse(listener.ErrInvalid, "options.webhook.url: %v", err)
	}
	return nil
}

func (e *Engine) insert(tx *archive.Tx, d *definition) error {
	if count, err := tx.CountListeners(); err != nil {
		return err
	} else if count >= e.MaxListeners {
		return refuse(listener.ErrLimit, "the archive has its limit of %d listeners; delete one, or raise the server's max-listeners", e.MaxListeners)
	}
	start, err := newStarter(tx, d)
	if err != nil {
		return err
	}
	at, err := start.first()
	if err != nil {
		return err
	}
	d.id, d.revision = rand.Int64(), 1
	return tx.AddListener(d.id, d.Name, d.encode(), at...)
}

// Get returns a listener and its status.
func (e *Engine) Get(ctx context.Context, grant *access.Grant, name string) (listener.Info, error) {
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) (listener.Info, error) { return e.get(tx, grant, name) })
}

func (e *Engine) get(tx *archive.Tx, grant *access.Grant, name string) (listener.Info, error) {
	d, err := find(tx, grant, name)
	if err != nil {
		return listener.Info{}, err
	}
	return e.describe(tx, d)
}

// List returns the listeners whose names follow one, in order. A page ends early once it is as large as a batch.
func (e *Engine) List(ctx context.Context, grant *access.Grant, after string, limit int) ([]listener.Info, error) {
	if after != "" {
		if err := access.CheckName("after", after); err != nil {
			return nil, err
		}
	}
	page, size := []listener.Info{}, 0
	err := e.archive.View(ctx, func(tx *archive.Tx) error {
		for {
			names, err := tx.ListenerNames(grant.Listeners, after, limit)
			if err != nil || len(names) == 0 {
				return err
			}
			for _, after = range names {
				info, err := e.get(tx, grant, after)
				if errors.Is(err, listener.ErrNotFound) {
					continue
				} else if err != nil {
					return err
				}
				text, _ := json.Marshal(info) // only to measure it
				if page, size = append(page, info), size+len(text); len(page) == limit || size >= maxBatchBytes {
					return nil
				}
			}
		}
	})
	return page, err
}

// Start lets a listener deliver.
func (e *Engine) Start(ctx context.Context, grant *access.Grant, name string) (listener.Info, error) {
	return e.change(ctx, grant, name, func(tx *archive.Tx, d *definition) error { return tx.StartListener(d.id, true) })
}

// Stop ends a listener's deliveries. The batches in flight can still be answered.
func (e *Engine) Stop(ctx context.Context, grant *access.Grant, name string) (listener.Info, error) {
	return e.change(ctx, grant, name, func(tx *archive.Tx, d *definition) error { return tx.StartListener(d.id, false) })
}

// Delete removes a listener, and returns its last status.
func (e *Engine) Delete(ctx context.Context, grant *access.Grant, name string) (info listener.Info, err error) {
	err = e.edit(ctx, grant, name, func(tx *archive.Tx, d *definition) (err error) {
		if info, err = e.describe(tx, d); err == nil {
			err = tx.DeleteListener(d.id)
		}
		return err
	})
	return info, err
}

// change is edit, and returns the listener as that left it.
func (e *Engine) change(ctx context.Context, grant *access.Grant, name string, edit func(*archive.Tx, *definition) error) (info listener.Info, err error) {
	err = e.edit(ctx, grant, name, func(tx *archive.Tx, d *definition) (err error) {
		if err = edit(tx, d); err == nil {
			info, err = e.get(tx, grant, name)
		}
		return err
	})
	return info, err
}

// edit changes a listener, and returns once this server's worker for it, if any, has seen the change.
func (e *Engine) edit(ctx context.Context, grant *access.Grant, name string, edit func(*archive.Tx, *definition) error) error {
	var d *definition
	err := e.archive.Update(ctx, func(tx *archive.Tx) (err error) {
		if err := tx.Lock(); err != nil { // one edit at a time, on all servers
			return err
		}
		if d, err = find(tx, grant, name); err == nil {
			err = tx.LockPartitions(d.id)
		}
		if err != nil {
			return err
		}
		return edit(tx, d)
	})
	if d != nil {
		if w := e.workerOf(d.id); w != nil {
			<-w.recheck().Done()
		}
	}
	return err
}
