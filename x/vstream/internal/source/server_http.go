package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

// The contract of a stream server's HTTP form, which the server keeps too.
const (
	// Protobuf is the media type of requests and replies that are not JSON.
	Protobuf = "application/x-protobuf"
	// WatchTime is the longest that a server holds a Watch request.
	WatchTime = 25 * time.Second
	// CatchingUp begins the message of an UNAVAILABLE that time will cure.
	CatchingUp = "the archive is still catching up"
	// MaxProofIDs is the most streams in one Proofs request.
	MaxProofIDs = 100
	// MaxPageCells is the most cells in a page of History.
	MaxPageCells = 10_000
	// MaxPageBlocks is the most blocks in a page of Blocks.
	MaxPageBlocks = 1000
	// MaxHistoryBytes is the most that a History request may ask for.
	MaxHistoryBytes = 3 << 20
)

const (
	serverReply = 8 << 20
	blocksReply = 256 << 20 // a block has no limit of its own
)

var (
	protobufHeader  = http.Header{"Content-Type": {Protobuf}, "Accept": {Protobuf}}
	subscribeHeader = http.Header{"Content-Type": {"application/json"}, "Accept": {sse.ContentType}}

	errGRPCPort = errors.New("this is a gRPC port; give the stream server's HTTP port, which is by default the one below its gRPC port")
)

type (
	request interface{ Marshal() ([]byte, error) }
	reply   interface{ Unmarshal([]byte) error }
)

// rawReply is a reply that its reader decodes bit by bit.
type rawReply []byte

func (r *rawReply) Unmarshal(body []byte) error {
	*r = body
	return nil
}

// call posts a request to /v1/METHOD, and decodes the reply into res.
func (s *Server) call(ctx context.Context, method string, message request, res reply) error {
	body, err := message.Marshal()
	if err != nil {
		return err
	}
	req := transport.Request{Method: method, Path: "v1/" + method, Header: protobufHeader, Body: body, Limit: serverReply}
	switch method {
	case "watch":
		req.Hold = WatchTime
	case "blocks":
		req.Limit = blocksReply
	}
	return s.send(ctx, req, res)
}

func (s *Server) send(ctx context.Context, req transport.Request, res reply) error {
	err := s.Post(ctx, req, func(got transport.Reply) error {
		if got.Status != http.StatusOK || got.Header.Get("Content-Type") != Protobuf {
			return s.refusal(got)
		}
		if err := res.Unmarshal(got.Body); err != nil {
			return fmt.Errorf("the reply to %s is malformed: %w", req.Method, err)
		}
		return nil
	})
	if err != nil && strings.Contains(err.Error(), `malformed HTTP response "\x00\x00`) { // an HTTP/2 frame
		return errGRPCPort
	}
	return err
}

func (s *Server) refusal(got transport.Reply) error {
	if strings.HasPrefix(got.Header.Get("Content-Type"), "application/grpc") {
		return errGRPCPort
	}
	refusal := s.ServerRefusal(got)
	if refusal.Answer.Code == int(codes.Unavailable) && strings.Contains(refusal.Answer.Text, CatchingUp) {
		return fmt.Errorf("%w: %w", pool.ErrCatchingUp, refusal)
	}
	foreign := refusal.Answer.From != transport.StreamServer && refusal.Meaning != transport.Busy && got.Status != http.StatusUnauthorized &&
		got.Status != http.StatusForbidden && got.Status < http.StatusInternalServerError
	if foreign || refusal.Answer.Code == int(codes.Unimplemented) { // the latter is a node's REST port
		return fmt.Errorf("%w, which is not a stream server's reply; a node's address goes with --node", refusal)
	}
	return refusal
}

// Subscribe returns the events of a subscription, which only the context limits in time.
// The server's own refusal is an [*sse.Problem].
func (s *Server) Subscribe(ctx context.Context, request sse.Request) (io.ReadCloser, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req := transport.Request{Method: "subscribe", Path: sse.Path, Header: subscribeHeader, Body: body}
	events, err := s.Stream(ctx, req, sse.ContentType, func(got transport.Reply) error {
		problem := new(sse.Problem)
		if json.Unmarshal(got.Body, problem) != nil || problem.Code == "" || got.Status == http.StatusTooManyRequests {
			return s.refusal(got)
		}
		if problem.Message = s.Scrub(problem.Message); got.Status == http.StatusRequestEntityTooLarge {
			problem.Code = sse.CodeInvalidArgument // unlike other exhaustion, it does not pass
		}
		return problem
	})
	if problem, ok := errors.AsType[*sse.Problem](err); ok && problem.Code == sse.CodeInvalidArgument && request.Partial {
		request.Partial = false // which the first release does not know
		return s.Subscribe(ctx, request)
	}
	return events, err
}
