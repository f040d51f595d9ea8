// Package webhook POSTs messages that are signed by the Standard Webhooks specification,
// and only to the hosts that an operator allows.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	secretPrefix = "whsec_"
	secretBytes  = 32
	// drainBytes is how much of a reply is read, so that its connection can be used again.
	drainBytes = 64 << 10
)

// NewSecret returns a signing secret, in the form that the specification's libraries take.
func NewSecret() string {
	key := make([]byte, secretBytes)
	_, _ = rand.Read(key) // It never fails.
	return secretPrefix + base64.StdEncoding.EncodeToString(key)
}

// Message is one request.
type Message struct {
	URL, Secret string
	// ID is the same each time that the same content is sent.
	ID      string
	Body    []byte // JSON
	Timeout time.Duration
}

// Sender sends messages. It is safe for concurrent use.
type Sender struct{ transport *http.Transport }

// NewSender returns a sender that dials only what the list allows. It uses no proxy, which
// would hide the address.
func NewSender(list AllowList) *Sender {
	return &Sender{&http.Transport{
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: drainBytes, TLSHandshakeTimeout: 10 * time.Second,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address) // The transport always gives both.
			dialer := net.Dialer{Timeout: 10 * time.Second, Control: func(_, dialled string, _ syscall.RawConn) error {
				parsed, err := netip.ParseAddrPort(dialled)
				if err != nil {
					return err
				}
				return list.allow(host, parsed)
			}}
			return dialer.DialContext(ctx, network, address)
		},
	}}
}

// Close closes the idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// ErrRejected is matched by an answer that may be the message's own fault. Any other
// failure is the endpoint's, or the network's.
var ErrRejected = errors.New("the endpoint rejected it")

// outages are answers that say nothing about a message, as redirects don't either.
var outages = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusRequestTimeout,
	http.StatusGone, http.StatusTooManyRequests,
}

// Send returns nil if the endpoint answers 2xx. It follows no redirect. Its errors quote
// neither the URL's path and query nor the reply's body.
func (s *Sender) Send(ctx context.Context, m Message) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	request, err := m.request(ctx, time.Now())
	if err != nil {
		return err
	}
	response, err := s.transport.RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return fmt.Errorf("no answer within the ack time-out of %s", m.Timeout)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, drainBytes) // Only the status counts.
	switch status := response.StatusCode; {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		return fmt.Errorf("HTTP %d, and redirects are not followed", status)
	case status > http.StatusInternalServerError || slices.Contains(outages, status):
		return fmt.Errorf("HTTP %d", status)
	default:
		return fmt.Errorf("%w with HTTP %d", ErrRejected, status)
	}
}

func (m Message) request(ctx context.Context, now time.Time) (*http.Request, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(m.Secret, secretPrefix))
	if err != nil {
		return nil, fmt.Errorf("the stored secret is damaged: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, bytes.NewReader(m.Body))
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return nil, quoting.Err
	} else if err != nil {
		return nil, err
	}
	timestamp, mac := strconv.FormatInt(now.Unix(), 10), hmac.New(sha256.New, key)
	mac.Write([]byte(m.ID + "." + timestamp + "."))
	mac.Write(m.Body)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"vstream"},
		"Webhook-Id": {m.ID}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
		"Idempotency-Key": nil, // is not sent, and lets the transport try again if an idle connection has just closed
	}
	return request, nil
}
