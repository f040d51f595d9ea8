package listener

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type cannedReply struct {
	status int
	body   string
}

// canned gives its replies in turn, and the last one from then on.
type canned struct {
	replies []cannedReply
	urls    []string
}

func (c *canned) RoundTrip(req *http.Request) (*http.Response, error) {
	reply := c.replies[min(len(c.urls), len(c.replies)-1)]
	c.urls = append(c.urls, req.URL.String())
	return &http.Response{StatusCode: reply.status, Body: io.NopCloser(strings.NewReader(reply.body))}, nil
}

func cannedClient(t *testing.T, replies ...cannedReply) (*Client, *canned) {
	server := &canned{replies: replies}
	c, err := New(Config{Servers: []string{"https://vstream.invalid/s3cr3t/v1/rpc?key=s3cr3t"}, Token: "token", HTTPClient: &http.Client{Transport: server}})
	require.NoError(t, err)
	return c, server
}

func TestAMalformedPageEndsTheList(t *testing.T) {
	c, _ := cannedClient(t, cannedReply{200, `{"result":[{"name":"a","started":"yes","id":"one"}]}`}, cannedReply{200, `{"result":[]}`})
	var errs []error
	for _, err := range c.List(t.Context()) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 1, "nothing follows an error")
	require.ErrorContains(t, errs[0], "malformed")

	c, _ = cannedClient(t, cannedReply{200, `{"result":[{"id":"one"}]}`})
	for _, err := range c.Parked(t.Context(), "a") {
		require.ErrorContains(t, err, "malformed")
		break
	}
}

func TestAProvidersAnswersAreNotTheServers(t *testing.T) {
	const busy = `{"error":{"code":-32005,"message":"too many requests"}}`
	c, server := cannedClient(t, cannedReply{429, busy}, cannedReply{200, busy}, cannedReply{200, `{"result":{"name":"a"}}`})
	info, err := c.Get(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, "a", info.Name)
	require.Equal(t, "https://vstream.invalid/s3cr3t/v1/rpc?key=s3cr3t", server.urls[2])

	for reply, want := range map[cannedReply]error{
		{401, `{"error":{"code":-32002,"message":"bad key s3cr3t"}}`}:      ErrUnauthorized,
		{200, `{"error":{"code":-32002,"message":"s3cr3t is unknown"}}`}:   ErrNotFound,
		{200, `{"error":{"code":-32005,"message":"it has 50 listeners"}}`}: ErrLimit,
		{502, `<html>/s3cr3t/v1/rpc</html>`}:                               ErrUnavailable,
	} {
		c, server := cannedClient(t, reply)
		_, err := c.Delete(t.Context(), "a")
		require.ErrorIs(t, err, want)
		require.NotContains(t, err.Error(), "s3cr3t")
		require.Len(t, server.urls, 1)
	}
}

func TestABatchWhosePreviousNeverCameIsLeftOut(t *testing.T) {
	s := &session{runs: map[int]*run{}}
	s.receive(&Batch{ID: 1})
	require.EqualValues(t, 1, s.next().ID)
	s.receive(&Batch{ID: 3, Previous: 2})
	s.receive(&Batch{ID: 4, Previous: 3})
	require.Nil(t, s.next())
	s.receive(&Batch{ID: 5})
	require.EqualValues(t, 5, s.next().ID)
}
