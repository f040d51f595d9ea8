package api

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const answerBytes = 1 << 20

type largeAnswers struct {
	serverv1.UnimplementedArchiveServer
}

func (*largeAnswers) History(context.Context, *serverv1.HistoryRequest) (*serverv1.HistoryResponse, error) {
	return &serverv1.HistoryResponse{Cells: []serverv1.RawCell{make([]byte, answerBytes-100)}}, nil
}

// bufferCodec sends buffers as they are, and ignores what it receives.
type bufferCodec struct{}

func (bufferCodec) Name() string                         { return "proto" }
func (bufferCodec) Unmarshal(mem.BufferSlice, any) error { return nil }

func (bufferCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{v.(mem.Buffer)}, nil
}

func TestUnreadAnswersAreBoundedOverGRPC(t *testing.T) {
	unread := newOutbox(answerBytes)
	server := grpc.NewServer(grpc.UnaryInterceptor(unread.intercept), grpc.ForceServerCodecV2(bufferCodec{}))
	serverv1.RegisterArchiveServer(server, new(largeAnswers))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	dial := func() *grpc.ClientConn {
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(1<<16))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	reader := serverv1.NewArchiveClient(dial())
	ask := func() codes.Code {
		_, err := reader.History(t.Context(), &serverv1.HistoryRequest{})
		return status.Code(err)
	}

	slow := dial()
	stream, err := slow.NewStream(t.Context(), &grpc.StreamDesc{}, "/vstream.server.v1.Archive/History")
	require.NoError(t, err)
	require.NoError(t, stream.SendMsg(&serverv1.HistoryRequest{}))
	_, err = stream.Header()
	require.NoError(t, err)
	require.Equal(t, codes.ResourceExhausted, ask())

	require.NoError(t, slow.Close())
	for range 3 { // each needs the room of the one before
		require.Eventually(t, func() bool {
			runtime.GC()
			return ask() == codes.OK
		}, time.Minute, 10*time.Millisecond)
	}
}

func TestUnreadAnswersAreBoundedOverHTTP(t *testing.T) {
	unread := newOutbox(answerBytes)
	ask := func() int {
		req, res := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		req.Header.Set("Accept", "application/x-protobuf")
		unary(unread, new(largeAnswers).History)(res, req)
		return res.Code
	}
	release, err := unread.reserve(t.Context(), answerBytes)
	require.NoError(t, err)
	require.Equal(t, http.StatusTooManyRequests, ask())
	release()
	require.Equal(t, []int{http.StatusOK, http.StatusOK}, []int{ask(), ask()})
}
