package listeners

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
)

const (
	maxBatchSize  = 10_000
	maxWindow     = 256
	maxPartitions = 64
	// maxInFlight bounds window times partitions, and so a listener's memory.
	maxInFlight = 1024

	minDuration = listener.Duration(10 * time.Millisecond)
	maxDuration = listener.Duration(24 * time.Hour)
)

var refuse = jsonrpc.Refuse

// stored is a definition as the archive keeps it.
type stored struct {
	listener.Definition
	Secret string `json:"webhook_secret,omitempty"`
	// Former are streams that the filters no longer name, but that had parked entries at the last
	// update or discard. They count for a token's scope.
	Former []string `json:"former,omitempty"`
}

// definition is a checked definition, with its defaults filled in. It never changes.
type definition struct {
	stored
	id, revision int64
	matcher      *filter.Matcher
	selection    *archive.Selection
}

func compile(d stored) (*definition, error) {
	d.Since = d.Since.UTC()
	if err := access.CheckName("name", d.Name); err != nil {
		return nil, err
	}
	matcher, err := filter.Compile(d.Filters...)
	if err == nil {
		err = cmp.Or(checkStart(d.Definition), completeOptions(&d.Options))
	}
	if err != nil {
		return nil, refuse(listener.ErrInvalid, "%v", err)
	}
	return &definition{stored: d, matcher: matcher, selection: &archive.Selection{Streams: matcher.Streams(), Prefixes: matcher.Prefixes()}}, nil
}

// vet refuses likely mistakes in new filters. Stored ones are spared, so that they keep their meaning.
func vet(filters []filter.Filter) error {
	if _, err := filter.CompileStrict(filters...); err != nil {
		return refuse(listener.ErrInvalid, "%v", err)
	}
	return nil
}

func checkStart(d listener.Definition) error {
	var starts []string
	for i, given := range []bool{d.FromHeight > 0, d.FromNext, !d.Since.IsZero(), d.After != listener.EntryID{}} {
		if given {
			starts = append(starts, []string{"from_height", "from_next", "since", "after"}[i])
		}
	}
	switch {
	case d.FromHeight < 0:
		return errors.New("from_height must not be negative")
	case len(starts) > 1:
		return fmt.Errorf("give %s or %s, not both", starts[0], starts[1])
	case !d.Since.IsZero() && (d.Since.Before(time.Unix(0, 0)) || d.Since.After(time.Unix(0, math.MaxInt64))):
		return errors.New("since must lie between 1970 and April 2262")
	}
	return nil
}

// completeOptions fills in the defaults, and checks the result.
func completeOptions(o *listener.Options) error {
	o.BatchSize, o.Window, o.Partitions = cmp.Or(o.BatchSize, 100), cmp.Or(o.Window, 1), cmp.Or(o.Partitions, 1)
	o.OnGap = cmp.Or(o.OnGap, listener.BlockStream)
	o.AckTimeout = cmp.Or(o.AckTimeout, listener.Duration(30*time.Second))
	o.RetryDelay = cmp.Or(o.RetryDelay, min(listener.Duration(250*time.Millisecond), cmp.Or(o.MaxRetryDelay, maxDuration)))
	o.MaxRetryDelay = cmp.Or(o.MaxRetryDelay, max(listener.Duration(30*time.Second), o.RetryDelay))
	switch {
	case o.OnGap != listener.BlockStream && o.OnGap != listener.Report:
		return fmt.Errorf("options.on_gap must be %s or %s, not %.40q", listener.BlockStream, listener.Report, o.OnGap)
	case o.MaxDeliveries < 0:
		return errors.New("options.max_deliveries must not be negative")
	}
	return cmp.Or(
		inRange("batch_size", o.BatchSize, 1, maxBatchSize), inRange("window", o.Window, 1, maxWindow),
		inRange("partitions", o.Partitions, 1, maxPartitions), inRange("window times options.partitions", o.Window*o.Partitions, 1, maxInFlight),
		inRange("ack_timeout", o.AckTimeout, minDuration, maxDuration), inRange("retry_delay", o.RetryDelay, minDuration, maxDuration),
		inRange("max_retry_delay", o.MaxRetryDelay, o.RetryDelay, maxDuration))
}

func inRange[T cmp.Ordered](option string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("options.%s must be %v to %v", option, least, most)
	}
	return nil
}

func (d *definition) ackTimeout() time.Duration { return time.Duration(d.Options.AckTimeout) }

func (d *definition) hasWebhook() bool { return d.Options.Webhook.URL != "" }

func (d *definition) window() int {
	if d.hasWebhook() { // requests could overtake each other
		return 1
	}
	return d.Options.Window
}

// pauseAfter returns the pause before a batch that has come back so often.
func (d *definition) pauseAfter(returns int) time.Duration {
	pause := d.Options.RetryDelay
	for ; returns > 1 && pause < d.Options.MaxRetryDelay; returns-- {
		pause *= 2
	}
	return time.Duration(min(pause, d.Options.MaxRetryDelay))
}

// partitionOf must never change, since stored checkpoints rest on it.
func (d *definition) partitionOf(id string) int {
	hash := fnv.New32a()
	hash.Write([]byte(id))
	return int(hash.Sum32() % uint32(d.Options.Partitions))
}

// names reports whether the filters name a stream, and it belongs to a partition.
func (d *definition) names(partition int, id string) bool {
	return d.matcher.Names(id) != 0 && d.partitionOf(id) == partition
}

// within reports whether the listener is in a token's scope.
func (d *definition) within(grant *access.Grant) bool {
	outside := func(name string) bool { return !grant.CoversStreams(name) }
	return grant.CoversName(d.Name) && !slices.ContainsFunc(slices.Concat(d.selection.Streams, d.selection.Prefixes, d.Former), outside)
}

// find returns the listener with a name. To a token, none exists outside its scope.
func find(tx *archive.Tx, grant *access.Grant, name string) (d *definition, err error) {
	if err := access.CheckName("name", name); err != nil {
		return nil, err
	}
	id, err := tx.ListenerID(name)
	if err == nil && grant.CoversName(name) {
		d, err = readDefinition(tx, id)
	}
	if errors.Is(err, archive.ErrNoListener) || err == nil && (d == nil || !d.within(grant)) {
		return nil, notFound(name)
	}
	return d, err
}

func notFound(name string) error {
	return refuse(listener.ErrNotFound, "there is no listener named %q", name)
}

func readDefinition(tx *archive.Tx, id int64) (d *definition, err error) {
	text, revision, err := tx.ListenerDefinition(id)
	if err != nil {
		return nil, err
	}
	var s stored
	if err = json.Unmarshal(text, &s); err == nil {
		d, err = compile(s)
	}
	if err != nil { // not wrapped, or it would count as the request's fault
		return nil, fmt.Errorf("the definition of listener %q (%d) is damaged: %s", s.Name, id, err.Error())
	}
	d.id, d.revision = id, revision
	return d, nil
}

func (d *definition) encode() []byte {
	text, _ := json.Marshal(d.stored) // What compiled always encodes.
	return text
}

// difference names the first field in which two definitions differ, or returns "".
func difference(a, b listener.Definition) string {
	switch {
	case !bytes.Equal(canonical(a.Filters), canonical(b.Filters)):
		return "filters"
	case a.FromHeight != b.FromHeight || a.FromNext != b.FromNext:
		return "from_height"
	case a.After != b.After:
		return "after"
	case !a.Since.Equal(b.Since):
		return "since"
	case a.Options != b.Options:
		return "options"
	}
	return ""
}

// canonical encodes filters so that the order of names doesn't count.
func canonical(filters []filter.Filter) []byte {
	filters = slices.Clone(filters)
	for i := range filters {
		for _, names := range []*[]string{&filters[i].Streams, &filters[i].Prefixes, &filters[i].Kinds} {
			*names = slices.Compact(slices.Sorted(slices.Values(*names)))
		}
	}
	encoded, _ := json.Marshal(filters) // Filters that compiled always encode.
	return encoded
}

// namesAny reports whether the filters name any of the sorted IDs.
func (d *definition) namesAny(ids []string) bool {
	return slices.ContainsFunc(d.selection.Streams, func(id string) bool {
		_, found := slices.BinarySearch(ids, id)
		return found
	}) || slices.ContainsFunc(d.selection.Prefixes, func(prefix string) bool {
		i, _ := slices.BinarySearch(ids, prefix)
		return i < len(ids) && strings.HasPrefix(ids[i], prefix)
	})
}
