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
	"github.com/grpc-ecosystem/grpc-gateway/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

const (
	maxRequestBytes = 1 << 20
	// transferTime is how long a client has to send its request, and to read the answer.
	transferTime = 30 * time.Second
	// jsonGrowth is about how much more memory an answer takes as JSON.
	jsonGrowth = 4
)

// Mount serves the service's HTTP form.
func (s *Service) Mount(mux *http.ServeMux) {
	unread := newOutbox(outboxBytes)
	for name, handler := range map[string]http.HandlerFunc{
		"status":      unary(unread, s.Status),
		"heads":       unary(unread, s.Heads),
		"watch":       unary(unread, s.Watch),
		"streams":     unary(unread, s.Streams),
		"proofs":      unary(unread, s.Proofs),
		"light_block": unary(unread, s.LightBlock),
		"history":     unary(unread, s.History),
		"blocks":      unary(unread, s.Blocks),
		"path":        unary(unread, s.Path),
		"ancestry":    unary(unread, s.Ancestry),
	} {
		mux.Handle("GET /v1/"+name, handler)
		mux.Handle("POST /v1/"+name, handler)
	}
}

type message interface {
	proto.Message
	Size() int
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

func unary[Req any, ReqPtr interface {
	*Req
	message
}, Res message](unread outbox, method func(context.Context, ReqPtr) (Res, error),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := ReqPtr(new(Req))
		if err := readRequest(w, r, req); err != nil {
			writeError(w, err)
			return
		}
		res, err := method(r.Context(), req)
		if err != nil {
			writeError(w, err)
			return
		}
		mediaType, size := "application/json", jsonGrowth*res.Size()
		if strings.Contains(r.Header.Get("Accept"), source.Protobuf) {
			mediaType, size = source.Protobuf, size/jsonGrowth
		}
		release, err := unread.reserve(size)
		if err != nil {
			writeError(w, err)
			return
		}
		defer release()
		var body []byte
		if mediaType == source.Protobuf {
			body, err = res.Marshal()
		} else {
			var text bytes.Buffer
			err = (&jsonpb.Marshaler{OrigName: true, EmitDefaults: true}).Marshal(&text, res)
			body = append(text.Bytes(), '\n')
		}
		if err != nil {
			writeError(w, status.Errorf(codes.Internal, "cannot encode the answer: %v", err))
			return
		}
		write(w, http.StatusOK, mediaType, body)
	}
}

func write(w http.ResponseWriter, code int, mediaType string, body []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTime)) // net/http clears it for the next request
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_, _ = w.Write(body) // the client has gone
}

func writeError(w http.ResponseWriter, err error) {
	refusal, ok := status.FromError(err)
	if !ok { // the context ended, so if the client is still there the server is stopping
		refusal = status.New(codes.Unavailable, "the server is stopping")
	}
	body, _ := json.Marshal(map[string]any{"code": uint32(refusal.Code()), "message": refusal.Message()}) // a number and a string
	write(w, runtime.HTTPStatusFromCode(refusal.Code()), "application/json", append(body, '\n'))
}

func readRequest(w http.ResponseWriter, r *http.Request, req message) error {
	if r.Method != http.MethodPost {
		return readQuery(r.URL.RawQuery, req)
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(transferTime)) // every connection of ours supports it
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return invalidf("the request is longer than the limit of %d bytes", maxRequestBytes)
	} else if err != nil {
		return invalidf("cannot read the request: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	if r.Header.Get("Content-Type") == source.Protobuf {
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
