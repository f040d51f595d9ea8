package relayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/client"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	// maxRoundQueries is how many queries share one proof height and one transaction.
	maxRoundQueries = 32
	// firstPause to longestPause is how long a query or a round that failed waits.
	firstPause   = 100 * time.Millisecond
	longestPause = time.Minute
)

// Relayer serves the queries of one IBC client.
type Relayer struct {
	config      Config
	log         *slog.Logger
	metrics     *metrics
	destination *destination
	client      lightClient
	provable    int64 // the source's height in the last snapshot
	batchBytes  int   // of the steps that share a transaction; lowered when a node refuses the size
	tasks       map[uint64]*task
}

// task is what the relayer remembers of a pending query. Losing it costs only time.
type task struct {
	query   types.StreamQuery
	log     *slog.Logger
	lineage lineage
	values  int // how many a message may deliver; lowered when the gas does not suffice

	served    time.Time
	sentAt    progress // where the query stood when the last message was committed
	sent      bool
	failures  uint64
	pauses    backoff.BackOff
	notBefore time.Time
	// regroup is set when another query made its transaction fail. The next one is only for
	// such queries, or a registrant could spoil them all, each with a new query of its own.
	regroup bool
}

// progress changes with every message that achieves anything.
type progress struct{ cursor, anchors uint64 }

// Dial checks both chains and returns a relayer. It creates an IBC client if the
// configuration names none and the signer has none. Close the relayer when done.
func Dial(ctx context.Context, config Config) (*Relayer, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	r := &Relayer{config: config, log: config.Logger, metrics: newMetrics(config.Metrics), batchBytes: maxBatchBytes, tasks: map[uint64]*task{}}
	snapshot, err := config.Source.Provable(ctx, streamtypes.JournalID)
	if err != nil {
		return nil, fmt.Errorf("reading the source: %w", err)
	}
	if snapshot.Header == nil {
		return nil, errors.New("the relayer needs the source's headers and proofs, so verification must be on")
	}
	r.provable = snapshot.Height
	if r.destination, err = dialDestination(ctx, config, r.metrics); err != nil {
		return nil, err
	}
	if r.client.id = config.ClientID; r.client.id == "" {
		if r.client.id, err = r.findOrCreateClient(ctx); err != nil {
			r.Close()
			return nil, err
		}
	}
	if err := r.readClient(ctx, &r.client); err != nil {
		r.Close()
		return nil, fmt.Errorf("client %s on %s: %w", r.client.id, r.destination.chainID, err)
	}
	r.checkTrustingPeriod(ctx)
	return r, nil
}

// ClientID returns the IBC client whose queries are served.
func (r *Relayer) ClientID() string { return r.client.id }

// Close releases the connections to the destination, after Run has returned.
func (r *Relayer) Close() { r.destination.Close() }

// Run relays until the context ends, and then returns nil. It waits out every problem
// but a source that fails verification, has outlived its trust root or was closed.
// Only one Run may be under way.
func (r *Relayer) Run(ctx context.Context) error {
	streams := newHeads(ctx, r.config.Source)
	defer streams.close()
	r.log.Info("relaying", "source", r.config.Source.ChainID(), "destination", r.destination.chainID,
		"client", r.client.id, "account", r.destination.address)

	for pauses := retry.Delays(firstPause, longestPause); ; {
		busy, err := r.round(ctx, streams)
		pause, wake := r.config.PollInterval, streams.changed
		switch {
		case ctx.Err() != nil:
			return nil
		case fatal(err):
			return err
		case err != nil:
			pause, wake = pauses.NextBackOff(), nil
			r.metrics.errors.WithLabelValues("round").Inc()
			r.log.Warn("nothing was relayed", "error", err.Error(), "retry_in", pause.Round(time.Millisecond))
		case busy:
			pause = 0
			fallthrough
		default:
			pauses.Reset()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
		case <-time.After(pause):
		}
	}
}

func fatal(err error) bool {
	return errors.Is(err, client.ErrVerification) || errors.Is(err, client.ErrTrustExpired) || errors.Is(err, client.ErrClosed)
}

// round sends at most one transaction, and reports whether there may be more to do at once.
func (r *Relayer) round(ctx context.Context, streams *heads) (busy bool, _ error) {
	if err := r.destination.catchUp(ctx); err != nil {
		return false, err
	}
	if err := r.readClient(ctx, &r.client); err != nil {
		return false, fmt.Errorf("client %s: %w", r.client.id, err)
	}
	r.metrics.clientExpiry.Set(float64(r.client.latest().time.Add(r.client.state.TrustingPeriod).Unix()))
	if err := r.checkActive(ctx, r.client.id); err != nil {
		return false, err
	}
	if err := r.readQueries(ctx); err != nil {
		return false, err
	}
	due, err := r.dueTasks(streams)
	refresh := r.client.needsRefresh()
	if err != nil || len(due) == 0 && !refresh {
		return false, err
	}

	ids := []string{streamtypes.JournalID} // so that there is a header even without a query
	for _, t := range due {
		ids = append(ids, t.query.Request.Stream)
	}
	slices.Sort(ids)
	snapshot, err := r.config.Source.Provable(ctx, slices.Compact(ids)...)
	if err != nil {
		return false, err
	}
	r.provable = snapshot.Height
	var steps []*step
	size := 0
	for _, t := range due {
		t.served = time.Now()
		s, err := r.plan(ctx, t, snapshot)
		switch {
		case fatal(err) || ctx.Err() != nil:
			return false, err
		case errors.Is(err, errSurveying):
			busy = true
		case err != nil:
			r.setAside(t, err)
			busy = true
		case s != nil && len(steps) > 0 && size+s.size > r.batchBytes:
			t.served = time.Time{} // It goes first in the next round.
		case s != nil:
			steps, size = append(steps, s), size+s.size
		}
		if t.served.IsZero() {
			break
		}
	}

	var updates []sdk.Msg
	if refresh || slices.ContainsFunc(steps, func(s *step) bool { return s.proves }) {
		if updates, err = r.updatesTo(ctx, snapshot.Header); err != nil {
			return false, err
		}
	}
	if len(steps) > 0 {
		return true, r.send(ctx, updates, steps)
	}
	if len(updates) > 0 {
		r.log.Info("updating the client, to keep it from expiring", "height", snapshot.Header.Height)
		return busy, r.send(ctx, updates, nil)
	}
	return busy, nil
}

// readQueries makes the tasks those of the destination's pending queries.
func (r *Relayer) readQueries(ctx context.Context) error {
	queries, err := r.destination.pending(ctx, r.client.id)
	if err != nil {
		return err
	}
	tasks, stalled := make(map[uint64]*task, len(queries)), 0
	for _, q := range queries {
		t := r.tasks[q.ID]
		if t == nil {
			t = &task{log: r.log.With("query", q.ID, "stream", q.Request.Stream), values: r.config.MaxValues, pauses: retry.Delays(firstPause, longestPause)}
			t.log.Info("found a query", "mode", q.Request.Mode.String(), "cursor", q.Cursor.Sequence)
		}
		if q.Stall != nil {
			stalled++
			if t.query.Stall == nil {
				t.log.Warn("the query is stalled until its owner retries it", "sequence", q.Stall.Sequence, "reason", q.Stall.Reason)
			}
			t.sent = false
		}
		t.query, tasks[q.ID] = q, t
		delete(r.tasks, q.ID)
	}
	for _, t := range r.tasks {
		t.log.Info("the query has closed")
	}
	r.tasks = tasks
	r.metrics.queries.WithLabelValues("open").Set(float64(len(queries) - stalled))
	r.metrics.queries.WithLabelValues("stalled").Set(float64(stalled))
	r.metrics.lastPoll.SetToCurrentTime()
	return nil
}

// dueTasks returns a round's worth of the queries whose streams have news for them.
func (r *Relayer) dueTasks(streams *heads) (due []*task, _ error) {
	wanted := map[string]bool{}
	var backlog uint64
	for _, t := range r.tasks {
		q := t.query
		if q.Status != types.StatusOpen || !r.config.MinFee.IsAllLTE(q.Request.Fee.Min(q.Budget)) {
			continue
		}
		wanted[q.Request.Stream] = true
		head, err := streams.newest(q.Request.Stream)
		if fatal(err) {
			return nil, err
		} else if err != nil {
			r.setAside(t, err)
		}
		if head.Sequence <= q.Cursor.Sequence || q.Excludes(streamtypes.EndState(head.Kind), head.Value) {
			t.values = r.config.MaxValues // what lowered it is delivered
			continue
		}
		switch {
		case !r.stateAt(r.provable).After(q.Request.AfterHeight): // nothing is owed yet
		case q.Request.Mode == types.ModeOnce:
			backlog++
		default:
			backlog += head.Sequence - q.Cursor.Sequence
		}
		if time.Now().After(t.notBefore) {
			due = append(due, t)
		}
	}
	streams.keepOnly(wanted)
	r.metrics.backlog.Set(float64(backlog))
	return r.pick(due), nil
}

// pick returns the tasks of one round, the longest waiting first. Those that wait for a
// later height of the source get only the places that are left.
func (r *Relayer) pick(due []*task) []*task {
	if slices.ContainsFunc(due, func(t *task) bool { return t.regroup }) {
		due = slices.DeleteFunc(due, func(t *task) bool { return !t.regroup })
	}
	for _, t := range r.tasks {
		t.regroup = false
	}
	state := r.stateAt(r.provable)
	early := func(t *task) int {
		if state.After(t.query.Request.AfterHeight) {
			return 0
		}
		return 1
	}
	slices.SortFunc(due, func(a, b *task) int {
		return cmp.Or(early(a)-early(b), a.served.Compare(b.served), cmp.Compare(a.query.ID, b.query.ID))
	})
	return due[:min(len(due), maxRoundQueries)]
}

func (r *Relayer) stateAt(height int64) types.Height {
	at := r.sourceHeight(height)
	return types.Height{Revision: at.RevisionNumber, Block: at.RevisionHeight}
}

// setAside makes one query wait, longer each time, so that the others go on.
func (r *Relayer) setAside(t *task, cause error) {
	pause := t.pauses.NextBackOff()
	t.notBefore, t.failures = time.Now().Add(pause), t.failures+1
	r.metrics.errors.WithLabelValues("query").Inc()
	t.log.Warn("setting the query aside", "error", cause.Error(), "retry_in", pause.Round(time.Millisecond))
}
