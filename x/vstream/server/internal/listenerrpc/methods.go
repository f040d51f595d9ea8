package listenerrpc

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
)

const (
	// methodTimeout bounds the wait for the database.
	methodTimeout = 10 * time.Second

	defaultPage = 100
	maxPage     = 1000
)

// methods returns the methods of a WebSocket, or with a nil one those of a POST.
func (h *handler) methods(ctx context.Context, s *socket) jsonrpc.Handler {
	return func(method string, params json.RawMessage) (any, error) {
		ctx, cancel := context.WithTimeout(ctx, methodTimeout)
		defer cancel()
		result, err := h.call(ctx, s, method, params)
		if _, known := errors.AsType[*listener.Error](err); err != nil && !known {
			h.Logger.Warn("a listener request failed", "method", method, "error", err)
			err = jsonrpc.Errorf(listener.ErrUnavailable.Code, "the archive's database is unavailable: %v", err)
		}
		return result, err
	}
}

func (h *handler) call(ctx context.Context, s *socket, method string, params json.RawMessage) (any, error) {
	var name string
	named := field{name: "name", into: &name}
	then := func(run func() (any, error), fields ...field) (any, error) {
		if err := decodeParams(params, fields); err != nil {
			return nil, err
		}
		return run()
	}
	byName := func(run func(context.Context, string) (listener.Info, error)) (any, error) {
		return then(func() (any, error) { return run(ctx, name) }, named)
	}

	switch method {
	case "vstream_createListener":
		var d listener.Definition
		return then(func() (any, error) { return h.engine.Create(ctx, d) }, field{name: "listener", into: definitionFields(&d)})
	case "vstream_getListener":
		return byName(h.engine.Get)
	case "vstream_startListener":
		return byName(h.engine.Start)
	case "vstream_stopListener":
		return byName(h.engine.Stop)
	case "vstream_deleteListener":
		return byName(h.engine.Delete)
	case "vstream_replayParked":
		return byName(h.engine.Replay)
	case "vstream_resetListener":
		var height int64
		return then(func() (any, error) { return h.engine.Reset(ctx, name, height) }, named, field{name: "height", into: &height})
	case "vstream_listListeners":
		after, limit := "", defaultPage
		return then(func() (any, error) { return h.engine.List(ctx, after, limit) }, pageField(&after, &limit))
	case "vstream_listParked":
		after, limit := int64(0), defaultPage
		return then(func() (any, error) { return h.engine.Parked(ctx, name, after, limit) }, named, pageField(&after, &limit))
	case "vstream_subscribe", "vstream_unsubscribe", "vstream_ack", "vstream_nack":
		if s == nil {
			return nil, jsonrpc.Errorf(jsonrpc.CodeNoMethod, "%s is available only on a WebSocket", method)
		}
	default:
		return nil, jsonrpc.Errorf(jsonrpc.CodeNoMethod, "there is no method %.80q", method)
	}

	var (
		id    string
		batch uint64
	)
	subscription := field{name: "subscription", into: &id}
	switch method {
	case "vstream_subscribe":
		return then(func() (any, error) { return s.subscribe(ctx, name) }, named)
	case "vstream_unsubscribe":
		return then(func() (any, error) { return true, s.unsubscribe(id) }, subscription)
	default:
		return then(func() (any, error) { return true, s.answer(id, batch, method == "vstream_ack") },
			subscription, field{name: "batch", into: &batch})
	}
}

func definitionFields(d *listener.Definition) []field {
	return []field{
		{name: "name", into: &d.Name},
		{name: "filters", into: &d.Filters},
		{name: "from_height", into: &d.FromHeight, optional: true},
		{name: "since", into: &d.Since, optional: true},
		{name: "options", optional: true, into: []field{
			{name: "batch_size", into: &d.Options.BatchSize, optional: true, positive: true},
			{name: "ack_timeout", into: &d.Options.AckTimeout, optional: true, positive: true},
			{name: "on_gap", into: &d.Options.OnGap, optional: true},
			{name: "max_deliveries", into: &d.Options.MaxDeliveries, optional: true},
		}},
	}
}

func pageField(after any, limit *int) field {
	return field{name: "page", optional: true, into: []field{
		{name: "after", into: after, optional: true},
		{name: "limit", into: limit, optional: true, positive: true, most: maxPage},
	}}
}
