package listeners

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const maxGapsShown = 100

// Create makes a listener and starts it, unless the same one exists.
func (e *Engine) Create(ctx context.Context, wanted listener.Definition) (info listener.Info, err error) {
	d, err := compile(wanted)
	if err != nil {
		return info, err
	}
	err = e.archive.Update(ctx, func(tx *archive.Tx) error {
		if err := tx.Lock(); err != nil { // one creation at a time, on all servers
			return err
		}
		id, existing, err := find(tx, d.Name)
		if errors.Is(err, listener.ErrNotFound) {
			id, err = e.insert(tx, d)
		} else if err == nil && difference(existing.Definition, d.Definition) != "" {
			err = refuse(listener.ErrConflict, "a listener named %q exists already, and differs in %s; delete it, or choose another name",
				d.Name, difference(existing.Definition, d.Definition))
		}
		if err == nil {
			info, err = e.describe(tx, id, d)
		}
		return err
	})
	return info, err
}

func (e *Engine) insert(tx *archive.Tx, d *definition) (int64, error) {
	if count, err := tx.CountListeners(); err != nil {
		return 0, err
	} else if count >= e.MaxListeners {
		return 0, refuse(listener.ErrLimit, "the archive has its limit of %d listeners; delete one, or raise the server's max-listeners", e.MaxListeners)
	}
	at, err := startAt(tx, d.FromHeight, d.Options.OnGap, "from_height")
	if err == nil && !d.Since.IsZero() {
		at, err = startSince(tx, d.Since, d.Options.OnGap)
	}
	if err != nil {
		return 0, err
	}
	text, err := json.Marshal(d.Definition)
	if err != nil {
		return 0, err
	}
	id := rand.Int64()
	return id, tx.AddListener(id, d.Name, text, at)
}

// Get returns a listener and its status.
func (e *Engine) Get(ctx context.Context, name string) (listener.Info, error) {
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) (listener.Info, error) { return e.get(tx, name) })
}

func (e *Engine) get(tx *archive.Tx, name string) (listener.Info, error) {
	id, d, err := find(tx, name)
	if err != nil {
		return listener.Info{}, err
	}
	return e.describe(tx, id, d)
}

// List returns the listeners whose names follow one, in order. A page ends early once it is as large as a batch.
func (e *Engine) List(ctx context.Context, after string, limit int) ([]listener.Info, error) {
	if after != "" && checkName(after) != nil {
		return nil, refuse(listener.ErrInvalid, "after must be a listener's name")
	}
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) ([]listener.Info, error) {
		names, err := tx.ListenerNames(after, limit)
		page := []listener.Info{}
		for size := 0; len(page) < len(names) && size < maxBatchBytes && err == nil; {
			var info listener.Info
			info, err = e.get(tx, names[len(page)])
			text, _ := json.Marshal(info) // only to measure it
			page, size = append(page, info), size+len(text)
		}
		return page, err
	})
}

// Start lets a listener deliver.
func (e *Engine) Start(ctx context.Context, name string) (listener.Info, error) {
	return e.set(ctx, name, (*archive.Tx).StartListener)
}

// Stop ends a listener's deliveries. The batch in flight can still be answered.
func (e *Engine) Stop(ctx context.Context, name string) (listener.Info, error) {
	return e.set(ctx, name, (*archive.Tx).StopListener)
}

// Replay has a listener deliver its parked entries again.
func (e *Engine) Replay(ctx context.Context, name string) (listener.Info, error) {
	return e.set(ctx, name, (*archive.Tx).ReplayParked)
}

func (e *Engine) set(ctx context.Context, name string, edit func(*archive.Tx, int64) error) (listener.Info, error) {
	return e.change(ctx, name, func(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
		if err := edit(tx, id); err != nil {
			return listener.Info{}, err
		}
		return e.describe(tx, id, d)
	})
}

// Reset makes a listener deliver from a height, or with 0 from the start of the archive.
func (e *Engine) Reset(ctx context.Context, name string, height int64) (listener.Info, error) {
	if height < 0 {
		return listener.Info{}, refuse(listener.ErrInvalid, "height must not be negative")
	}
	return e.change(ctx, name, func(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
		at, err := startAt(tx, height, d.Options.OnGap, "height")
		if err == nil {
			err = tx.ResetListener(id, at)
		}
		if err != nil {
			return listener.Info{}, err
		}
		return e.describe(tx, id, d)
	})
}

// Delete removes a listener, and returns its last status.
func (e *Engine) Delete(ctx context.Context, name string) (listener.Info, error) {
	return e.change(ctx, name, func(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
		info, err := e.describe(tx, id, d)
		if err == nil {
			err = tx.DeleteListener(id)
		}
		return info, err
	})
}

// change edits a listener, and returns once this server's worker for it, if any, has seen the change.
func (e *Engine) change(ctx context.Context, name string, edit func(*archive.Tx, int64, *definition) (listener.Info, error)) (info listener.Info, err error) {
	var id int64
	err = e.archive.Update(ctx, func(tx *archive.Tx) (err error) {
		var d *definition
		if id, d, err = find(tx, name); err == nil {
			info, err = edit(tx, id, d)
		}
		return err
	})
	if errors.Is(err, archive.ErrNoListener) { // another server deleted it meanwhile
		err = notFound(name)
	}
	if w := e.workerOf(id); w != nil {
		w.act(func() { w.stale.Store(true) })
	}
	return info, err
}

func (e *Engine) describe(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
	status := listener.Status{Gaps: []listener.Gap{}}
	r, err := tx.Listener(id)
	if err != nil {
		return listener.Info{}, err
	}
	state, err := tx.State()
	if err != nil {
		return listener.Info{}, err
	}
	switch front := r.At.Front().After; {
	case front >= state.Position: // it is up to date, though empty blocks never move its stored height
		status.Checkpoint = state.Height
	case front+1 >= state.Boundary:
		status.Checkpoint = min(r.At.Height, state.Height)
	}
	status.Lag = state.Height - status.Checkpoint

	var awaited []archive.Gap
	if status.Redeliveries, status.Parked, status.HeldStreams, err = tx.ListenerCounts(id); status.HeldStreams > 0 {
		awaited, err = tx.AwaitedGaps(id, maxGapsShown)
	}
	for _, gap := range awaited {
		status.Gaps = append(status.Gaps, listener.Gap{Stream: gap.Stream, FirstSequence: gap.First, LastSequence: gap.Last})
	}
	for _, hole := range r.At.Holes() {
		status.Gaps = append(status.Gaps, gapOf(hole))
	}
	if err == nil {
		status.Subscribers, err = tx.SubscribersElsewhere(e.self, id)
	}
	if w := e.workerOf(id); w != nil {
		status.Subscribers += int(w.attached.Load())
	}
	return listener.Info{Definition: d.Definition, Started: r.Started, Status: status}, err
}

// Parked returns the parked entries that follow an ID, in order, as many as a batch would hold.
func (e *Engine) Parked(ctx context.Context, name string, after int64, limit int) ([]listener.Parked, error) {
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) ([]listener.Parked, error) {
		id, _, err := find(tx, name)
		if err != nil {
			return nil, err
		}
		stored, err := tx.Parked(id, after, limit, maxBatchBytes)
		page := make([]listener.Parked, len(stored))
		for i, p := range stored {
			page[i] = listener.Parked{ID: p.Number, Replaying: p.Replaying, Reason: p.Reason, ParkedAt: p.At}
			err = errors.Join(err, json.Unmarshal(p.Entry, &page[i].Entry))
		}
		return page, err
	})
}
