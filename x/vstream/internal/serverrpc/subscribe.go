package serverrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

// Subscribe returns the events of a subscription, which only the context limits in time.
// A refusal is an [*sse.Problem].
func (c *Client) Subscribe(ctx context.Context, request sse.Request) (io.ReadCloser, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.JoinPath(sse.Path).String(), bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", sse.ContentType)
	req.Header["Idempotency-Key"] = nil // as in Post
	res, err := c.http.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, urlErr.Err // the caller names the server
	} else if err != nil {
		return nil, err
	}
	if res.StatusCode == http.StatusOK && strings.HasPrefix(res.Header.Get("Content-Type"), sse.ContentType) {
		return res.Body, nil
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorReply)) // whatever came is reported
	problem := new(sse.Problem)
	if json.Unmarshal(body, problem) != nil || problem.Code == "" {
		return nil, fmt.Errorf("the reply is not a subscription (HTTP %d): %.100q", res.StatusCode, body)
	}
	if res.StatusCode == http.StatusRequestEntityTooLarge { // unlike other exhaustion, it does not pass
		problem.Code = sse.CodeInvalidArgument
	}
	return nil, problem
}
