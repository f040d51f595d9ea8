package listenerrpc

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	// methodTimeout bounds the wait for the database.
	methodTimeout = 10 * time.Second

	defaultPage = 100
	maxPage     = 1000
)

// call is a method that is ready for its params.
type call struct {
	role   listener.Role
	params []field
	run    func(context.Context) (any, error)
}

// methods returns the methods of a WebSocket, or with a nil one those of a POST.
func (h *handler) methods(ctx context.Context, grant *access.Grant, s *socket) jsonrpc.Handler {
	return func(method string, params json.RawMessage) (any, error) {
		name, _ := strings.CutPrefix(method, "vstream_")
		c, isAnswer := s.answerCall(name)
		if !isAnswer {
			c = h.lookUp(name, grant, s)
		}
		switch {
		case c.run == nil || name == method:
			return nil, jsonrpc.Errorf(jsonrpc.CodeNoMethod, "there is no method %.80q", method)
		case s == nil && (isAnswer || name == "subscribe" || name == "unsubscribe"):
			return nil, jsonrpc.Errorf(jsonrpc.CodeNoMethod, "%s is available only on a WebSocket", method)
		case !grant.Has(c.role):
			return nil, jsonrpc.Refuse(listener.ErrForbidden, "%s needs the role %s, and the token %q has the role %s", method, c.role, grant.Name, grant.Role)
		}
		if err := decodeParams(params, c.params); err != nil {
			return nil, err
		}
		if isAnswer {
			return c.run(ctx)
		}
		if s != nil {
			s.settle(ctx)
		}
		ctx, cancel := context.WithTimeout(ctx, methodTimeout)
		defer cancel()
		result, err := c.run(ctx)
		return result, h.engine.Explain(err)
	}
}

// lookUp returns a method that is no answer to a batch, or the zero call.
func (h *handler) lookUp(method string, grant *access.Grant, s *socket) call {
	const consume, manage, operator = listener.RoleConsume, listener.RoleManage, access.RoleOperator
	var (
		e     = h.engine
		name  string
		named = field{name: "name", into: &name}
		ids   []int64
	)
	with := func(role listener.Role, run func(context.Context) (any, error), params ...field) call {
		return call{role, params, run}
	}
	byName := func(role listener.Role, run func(*listeners.Engine, context.Context, *access.Grant, string) (listener.Info, error)) call {
		return with(role, func(ctx context.Context) (any, error) { return run(e, ctx, grant, name) }, named)
	}

	switch method {
	case "createListener":
		var d listener.Definition
		return with(manage, func(ctx context.Context) (any, error) { return e.Create(ctx, grant, d) }, field{name: "listener", into: definitionFields(&d)})
	case "updateListener":
		var u listener.Update
		return with(manage, func(ctx context.Context) (any, error) { return e.Update(ctx, grant, name, u) }, named, field{name: "update", into: updateFields(&u)})
	case "getListener":
		return byName(consume, (*listeners.Engine).Get)
	case "startListener":
		return byName(manage, (*listeners.Engine).Start)
	case "stopListener":
		return byName(manage, (*listeners.Engine).Stop)
	case "deleteListener":
		return byName(manage, (*listeners.Engine).Delete)
	case "resetListener":
		var height int64
		return with(manage, func(ctx context.Context) (any, error) { return e.Reset(ctx, grant, name, height) }, named, field{name: "height", into: &height})
	case "listListeners":
		after, limit := "", defaultPage
		return with(consume, func(ctx context.Context) (any, error) { return e.List(ctx, grant, after, limit) }, pageField(&after, &limit))
	case "listParked":
		after, limit := int64(0), defaultPage
		return with(consume, func(ctx context.Context) (any, error) { return e.Parked(ctx, grant, name, after, limit) }, named, pageField(&after, &limit))
	case "replayParked":
		return with(manage, func(ctx context.Context) (any, error) { return e.Replay(ctx, grant, name, ids) }, named, field{name: "ids", into: &ids, optional: true})
	case "discardParked":
		return with(manage, func(ctx context.Context) (any, error) { return e.Discard(ctx, grant, name, ids) }, named, field{name: "ids", into: &ids})
	case "skipEntry":
		var entry listener.EntryID
		return with(manage, func(ctx context.Context) (any, error) { return e.Skip(ctx, grant, name, entry) }, append([]field{named}, entryFields(&entry)...)...)
	case "createToken":
		var token listener.Token
		return with(operator, func(ctx context.Context) (any, error) { return h.Tokens.Create(ctx, token) }, field{name: "token", into: tokenFields(&token)})
	case "listTokens":
		return with(operator, func(ctx context.Context) (any, error) { return h.Tokens.List(ctx) })
	case "revokeToken":
		return with(operator, func(ctx context.Context) (any, error) { return h.Tokens.Revoke(ctx, name) }, named)
	case "ping":
		return with(consume, func(context.Context) (any, error) { return true, nil })
	case "subscribe":
		var several bool
		return with(consume, func(ctx context.Context) (any, error) { return s.subscribe(ctx, grant, name, several) },
			named, field{name: "several", into: &several, optional: true})
	case "unsubscribe":
		var id string
		var unread bool
		return with(consume, func(context.Context) (any, error) { return true, s.unsubscribe(id, unread) },
			field{name: "subscription", into: &id}, field{name: "unread", into: &unread, optional: true})
	}
	return call{}
}

// answerCall returns a method that answers a batch. Its result is pending, so that the
// answers which follow it can share a commit.
func (s *socket) answerCall(method string) (c call, ok bool) {
	var (
		id     string
		batch  uint64
		answer func(*listeners.Subscription) *listeners.Outcome
	)
	c = call{role: listener.RoleConsume, params: []field{{name: "subscription", into: &id}, {name: "batch", into: &batch}}}
	switch method {
	case "ack":
		answer = func(to *listeners.Subscription) *listeners.Outcome { return to.Ack(batch) }
	case "nack":
		var reason string
		var outage bool
		c.params = append(c.params, field{name: "reason", into: &reason, optional: true}, field{name: "outage", into: &outage, optional: true})
		answer = func(to *listeners.Subscription) *listeners.Outcome { return to.Nack(batch, reason, outage) }
	case "extend":
		var by listener.Duration
		c.params = append(c.params, field{name: "time", into: &by, optional: true})
		answer = func(to *listeners.Subscription) *listeners.Outcome { return to.Extend(batch, time.Duration(by)) }
	default:
		return call{}, false
	}
	c.run = func(context.Context) (any, error) { return s.answer(id, answer) }
	return c, true
}
