package listeners

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
)

const (
	defaultBatchSize  = 100
	maxBatchSize      = 10_000
	defaultAckTimeout = listener.Duration(30 * time.Second)
	minAckTimeout     = listener.Duration(10 * time.Millisecond)
	maxAckTimeout     = listener.Duration(24 * time.Hour)
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// definition is a checked definition, with its defaults filled in.
type definition struct {
	listener.Definition
	matcher   *filter.Matcher
	selection *archive.Selection
}

func refuse(kind *listener.Error, format string, args ...any) error {
	return jsonrpc.Errorf(kind.Code, format, args...)
}

func checkName(name string) error {
	if !validName.MatchString(name) {
		return refuse(listener.ErrInvalid, "name %.130q must be 1 to 128 of A-Z a-z 0-9 . _ - and start with a letter or a digit", name)
	}
	return nil
}

func compile(d listener.Definition) (*definition, error) {
	d.Since = d.Since.UTC()
	o := &d.Options
	o.BatchSize = cmp.Or(o.BatchSize, defaultBatchSize)
	o.AckTimeout = cmp.Or(o.AckTimeout, defaultAckTimeout)
	o.OnGap = cmp.Or(o.OnGap, listener.BlockStream)
	if err := checkName(d.Name); err != nil {
		return nil, err
	}
	matcher, err := filter.Compile(d.Filters...)
	switch {
	case err != nil:
		return nil, refuse(listener.ErrInvalid, "%v", err)
	case d.FromHeight < 0:
		return nil, refuse(listener.ErrInvalid, "from_height must not be negative")
	case d.FromHeight > 0 && !d.Since.IsZero():
		return nil, refuse(listener.ErrInvalid, "give from_height or since, not both")
	case !d.Since.IsZero() && (d.Since.Before(time.Unix(0, 0)) || d.Since.After(time.Unix(0, math.MaxInt64))):
		return nil, refuse(listener.ErrInvalid, "since must lie between 1970 and April 2262")
	case o.BatchSize < 1 || o.BatchSize > maxBatchSize:
		return nil, refuse(listener.ErrInvalid, "options.batch_size must be 1 to %d", maxBatchSize)
	case o.AckTimeout < minAckTimeout || o.AckTimeout > maxAckTimeout:
		return nil, refuse(listener.ErrInvalid, "options.ack_timeout must be %s to %s", minAckTimeout, maxAckTimeout)
	case o.OnGap != listener.BlockStream && o.OnGap != listener.Report:
		return nil, refuse(listener.ErrInvalid, "options.on_gap must be %s or %s, not %.40q", listener.BlockStream, listener.Report, o.OnGap)
	case o.MaxDeliveries < 0:
		return nil, refuse(listener.ErrInvalid, "options.max_deliveries must not be negative")
	}
	return &definition{d, matcher, &archive.Selection{Streams: matcher.Streams(), Prefixes: matcher.Prefixes()}}, nil
}

// find returns the ID and definition of the listener with a name.
func find(tx *archive.Tx, name string) (id int64, d *definition, err error) {
	if err := checkName(name); err != nil {
		return 0, nil, err
	}
	if id, err = tx.ListenerID(name); err == nil {
		d, err = readDefinition(tx, id)
	}
	if errors.Is(err, archive.ErrNoListener) {
		err = notFound(name)
	}
	return id, d, err
}

func notFound(name string) error {
	return refuse(listener.ErrNotFound, "there is no listener named %q", name)
}

func readDefinition(tx *archive.Tx, id int64) (d *definition, err error) {
	text, err := tx.ListenerDefinition(id)
	if err != nil {
		return nil, err
	}
	var stored listener.Definition
	if err = json.Unmarshal(text, &stored); err == nil {
		d, err = compile(stored)
	}
	if err != nil { // not wrapped, or it would count as the request's fault
		return nil, fmt.Errorf("the definition of listener %q (%d) is damaged: %s", stored.Name, id, err.Error())
	}
	return d, nil
}

// difference names the first field in which two definitions differ, or returns "".
func difference(a, b listener.Definition) string {
	switch {
	case !bytes.Equal(canonical(a.Filters), canonical(b.Filters)):
		return "filters"
	case a.FromHeight != b.FromHeight:
		return "from_height"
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
