package api

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/cosmos/gogoproto/proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

const (
	maxRequestBytes = 1 << 20
	// jsonGrowth is about how much more memory an answer takes as JSON.
	jsonGrowth = 4
)

// Mount serves the service's HTTP form.
func (s *Service) Mount(mux *http.ServeMux) {
	blocksAsJSON, blocksEncoded := route(s, s.Blocks), route(s, s.encodedBlocks)
	for name, handler := range map[string]http.HandlerFunc{
		"status":      route(s, s.Status),
		"heads":       route(s, s.Heads),
		"watch":       route(s, s.Watch),
		"streams":     route(s, s.Streams),
		"proofs":      route(s, s.Proofs),
		"light_block": route(s, s.LightBlock),
		"history":     route(s, s.History),
		"path":        route(s, s.Path),
		"ancestry":    route(s, s.Ancestry),
		"blocks": func(w http.ResponseWriter, r *http.Request) {
			if wantsProtobuf(r) {
				blocksEncoded(w, r)
			} else {
				blocksAsJSON(w, r)
			}
		},
	} {
		mux.Handle("GET /v1/"+name, handler)
		mux.Handle("POST /v1/"+name, handler)
	}
}

type answer interface {
	Size() int
	Marshal() ([]byte, error)
}

type message interface {
	proto.Message
	answer
	Unmarshal([]byte) error
}

// request is a pointer to a message.
type request[T any] interface {
	*T
	message
}

func wantsProtobuf(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Accept"), source.Protobuf)
}

func route[Req any, ReqPtr request[Req], Res answer](s *Service, method func(context.Context, ReqPtr) (Res, error)) http.HandlerFunc {
	return unary(s.Lanes.unread, func(ctx context.Context, req ReqPtr) (res Res, _ error) {
		if err := s.classify(ctx, req); err != nil {
			return res, err
		}
		return method(ctx, req)
	})
}

func unary[Req any, ReqPtr request[Req], Res answer](unread outbox, method func(context.Context, ReqPtr) (Res, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := ReqPtr(new(Req))
		if err := readRequest(w, r, req); err != nil {
			writeError(w, r, err)
			return
		}
		res, err := method(r.Context(), req)
		if err != nil {
			writeError(w, r, err)
			return
		}
		mediaType, size := "application/json", jsonGrowth*res.Size()
		if wantsProtobuf(r) {
			mediaType, size = source.Protobuf, size/jsonGrowth
		}
		release, err := unread.reserve(r.Context(), size)
		if err != nil {
			writeError(w, r, err)
			return
		}
		defer release()
		var body []byte
		if mediaType == source.Protobuf {
			body, err = res.Marshal()
		} else {
			var text bytes.Buffer
			err = (&jsonpb.Marshaler{OrigName: true, EmitDefaults: true}).Marshal(&text, any(res).(proto.Message))
			body = append(text.Bytes(), '\n')
		}
		if err != nil {
			writeError(w, r, status.Errorf(codes.Internal, "cannot encode the answer: %v", err))
			return
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(gate.TransferTime)) // net/http clears it for the next request
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.Header().Set("Cache-Control", "no-store")
		if r.Method != http.MethodPost && final(req, res) {
			w.Header().Set("Cache-Control", cacheForGood)
			w.Header().Add("Vary", "Accept")
		}
		w.WriteHeader(http.StatusOK)
		_, _ = w.Write(body) // the client has gone
	}
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	refusal, ok := status.FromError(err)
	if !ok { // the context ended, so if the client is still there the gate ended it, or the server is stopping
		if refusal, ok = status.FromError(context.Cause(r.Context())); !ok || refusal == nil {
			refusal = status.New(codes.Unavailable, "the server is stopping")
		}
	}
	gate.WriteRefusal(w, refusal)
}

func readRequest(w http.ResponseWriter, r *http.Request, req message) error {
	if r.Method != http.MethodPost {
		return readQuery(r.URL.RawQuery, req)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return invalidf("the request is longer than the limit of %d bytes", maxRequestBytes)
	} else if _, refused := status.FromError(err); !refused {
		return invalidf("cannot read the request: %v", err)
	} else if err != nil {
		return err
	}
	if r.Header.Get("Content-Type") == source.Protobuf {
		if err := gate.CheckItems(body, req); err != nil {
			return err
		}
		err = req.Unmarshal(body)
	} else if body = bytes.TrimPrefix(body, []byte("\uFEFF")); len(body) > 0 {
		err = jsonpb.Unmarshal(bytes.NewReader(body), req)
	}
	if err != nil {
		return invalidf("the request is malformed: %.200s", err)
	}
	return nil
}

// readQuery sets a request's fields from the query parameters of the same names.
func readQuery(rawQuery string, req message) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return invalidf("the query is malformed: %.200s", err)
	}
	var names []string
	for field, value := range reflect.ValueOf(req).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if names = append(names, name); !query.Has(name) {
			continue
		}
		if err := setField(value, query[name]); err != nil {
			return invalidf("%s: %v", name, err)
		}
		query.Del(name)
	}
	for name := range query {
		return invalidf("there is no parameter %.60q; this method takes %q", name, names)
	}
	return nil
}

func setField(field reflect.Value, texts []string) (err error) {
	if list, ok := field.Addr().Interface().(*[]string); ok {
		*list = texts
		return nil
	}
	if len(texts) > 1 {
		return errors.New("it is given more than once")
	}
	switch text := texts[0]; field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Slice:
		// Either alphabet will do, and so will a plus sign that was not escaped.
		text = strings.NewReplacer("-", "+", " ", "+", "_", "/", "=", "").Replace(text)
		raw, err := base64.RawStdEncoding.DecodeString(text)
		if err != nil {
			return fmt.Errorf("%.60q is not base64", texts[0])
		}
		field.SetBytes(raw)
	default: // a number or a bool
		if json.Unmarshal([]byte(text), field.Addr().Interface()) != nil {
			return fmt.Errorf("%.60q is not a valid %s", text, field.Kind())
		}
	}
	return nil
}
