package transport

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func openOne(t *testing.T, opts Options, address string) *Client {
	clients, err := Open(opts, address)
	require.NoError(t, err)
	t.Cleanup(clients[0].Close)
	return clients[0]
}

func TestWhatAnAnswerMeans(t *testing.T) {
	text, err := os.ReadFile("testdata/answers.json")
	require.NoError(t, err)
	var cases []struct {
		Name, From, Body, Meaning string
		Status                    int
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			client := openOne(t, Options{}, serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "60") // too long to wait out
				w.WriteHeader(c.Status)
				fmt.Fprint(w, c.Body)
			}))
			var err error
			if c.From == "server" {
				err = client.Post(t.Context(), Request{Limit: SmallReply}, func(reply Reply) error { return client.ServerRefusal(reply) })
			} else {
				_, err = client.Query(t.Context(), Query{Path: "/store/vstream/key", Height: 7})
			}
			require.Error(t, err)
			require.Equal(t, c.Meaning, MeaningOf(err).String(), err)
		})
	}
}

func TestKeysAreSentAndNeverShown(t *testing.T) {
	var seen atomic.Pointer[string]
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		echo := strings.Join([]string{r.RequestURI, r.URL.Query().Get("apikey"), user, password, r.Header.Get("X-Key")}, " ")
		seen.Store(&echo)
		http.Error(w, echo+r.Header.Get("Authorization"), http.StatusUnauthorized)
	})
	keyed := strings.Replace(address, "://", "://SECRETuser:SECRETword@", 1) + "/SECRETpath?apikey=SECRET%2Fquery"
	var log bytes.Buffer
	opts := Options{Headers: map[string]http.Header{keyed: {"x-key": {"Token SECRETheader"}}}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
	c := openOne(t, opts, keyed)
	require.Equal(t, address, c.Name())

	_, callErr := c.Height(t.Context())
	require.Equal(t, "/SECRETpath?apikey=SECRET%2Fquery SECRET/query SECRETuser SECRETword Token SECRETheader", *seen.Load())
	_, socketErr := c.Socket(t.Context(), "websocket", nil)
	require.Equal(t, "/SECRETpath/websocket?apikey=SECRET%2Fquery SECRET/query SECRETuser SECRETword Token SECRETheader", *seen.Load())
	_, _ = c.Height(t.Context())
	require.Equal(t, 1, strings.Count(log.String(), "refuses a method"))

	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	broken := openOne(t, opts, strings.Replace(keyed, address[len("http://"):], hangsUp[len("http://"):], 1))
	_, brokenErr := broken.Height(t.Context())
	_, brokenSocketErr := broken.Socket(t.Context(), "websocket", nil)
	_, parseErr := Open(opts, "http://user:SECRET/word@host")
	for _, err := range []error{callErr, socketErr, brokenErr, brokenSocketErr, parseErr, errors.New(log.String())} {
		require.Error(t, err)
		require.NotRegexp(t, "SECRET|U0VDUkVU", err.Error())
	}

	clients, err := Open(Options{}, address+"/a", address+"/b", address+"/a")
	require.NoError(t, err)
	require.Equal(t, []string{address, address + " (2)", address}, []string{clients[0].Name(), clients[1].Name(), clients[2].Name()})
}

// echo answers each call with its params, or with what refuse gives for it.
func echo(w http.ResponseWriter, r *http.Request, refuse func(batch int) string) {
	body, _ := io.ReadAll(r.Body)
	var calls []call
	batch := json.Unmarshal(body, &calls) == nil
	if !batch {
		calls = make([]call, 1)
		_ = json.Unmarshal(body, &calls[0])
	}
	var replies []string
	for _, c := range calls {
		outcome := fmt.Sprint(`"result":`, c.Params)
		if refusal := refuse(len(calls)); refusal != "" {
			outcome = `"error":` + refusal
		}
		replies = append([]string{fmt.Sprintf(`{"id":%d,%s}`, c.ID, outcome)}, replies...)
	}
	if batch {
		fmt.Fprintf(w, "[%s]", strings.Join(replies, ","))
	} else {
		fmt.Fprint(w, replies[0])
	}
}

func requireEchoes(t *testing.T, c *Client, calls int) {
	t.Helper()
	params := make([]any, calls)
	for i := range params {
		params[i] = i
	}
	results, err := callEach[int](t.Context(), c, "echo", params, SmallReply)
	require.NoError(t, err)
	for i, result := range results {
		require.Equal(t, i, *result)
	}
}

func never(int) string { return "" }

func TestABusyProviderOnlySlowsUsDown(t *testing.T) {
	t.Parallel()
	t.Run("batches stay whole, and Retry-After is honoured", func(t *testing.T) {
		t.Parallel()
		var requests atomic.Int64
		limit := rate.NewLimiter(10, 10)
		c := openOne(t, Options{Timeout: time.Minute}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1); limit.Allow() {
				echo(w, r, never)
				return
			}
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		requireEchoes(t, c, 400)
		require.Less(t, requests.Load(), int64(40+2*maxInFlight))
	})
	t.Run("only the calls that were turned away are sent again", func(t *testing.T) {
		t.Parallel()
		var calls atomic.Int64
		c := openOne(t, Options{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			echo(w, r, func(int) string {
				if calls.Add(1)%2 == 0 {
					return `{"code":-32005,"message":"rate limit"}`
				}
				return ""
			})
		}))
		requireEchoes(t, c, 10)
		require.EqualValues(t, 19, calls.Load())
	})
	t.Run("a batch that never fits the rate gets smaller", func(t *testing.T) {
		t.Parallel()
		c := openOne(t, Options{Timeout: 2 * time.Second}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			echo(w, r, func(batch int) string {
				if batch > 5 {
					return `{"code":-32005,"message":"rate limit"}`
				}
				return ""
			})
		}))
		_, err := callEach[int](t.Context(), c, "echo", make([]any, 10), SmallReply)
		require.Equal(t, Busy, MeaningOf(err))
		requireEchoes(t, c, 10)
	})
	t.Run("a long pause is kept without waiting in it", func(t *testing.T) {
		t.Parallel()
		var requests atomic.Int64
		c := openOne(t, Options{}, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
			w.WriteHeader(http.StatusPaymentRequired)
		}))
		for range 3 {
			_, err := c.Height(t.Context())
			require.Equal(t, Busy, MeaningOf(err))
		}
		require.EqualValues(t, 1, requests.Load())
	})
}

func TestABatchThatIsTooLargeIsSplit(t *testing.T) {
	t.Parallel()
	for most, want := range map[int]int64{5: 2, 1: 10} {
		var requests atomic.Int64
		c := openOne(t, Options{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			echo(w, r, func(batch int) string {
				if batch > most {
					return `{"code":-32600,"message":"Invalid Request","data":"batch request exceeds maximum"}`
				}
				return ""
			})
		}))
		requireEchoes(t, c, 10)
		requests.Store(0)
		requireEchoes(t, c, 10)
		require.Equal(t, want, requests.Load(), "the size is remembered")
	}
}

func TestTimeFollowsSize(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	c := openOne(t, Options{Timeout: timeout}, serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		for range map[string]int{"/steady": 3, "/stops": 1}[r.URL.Path] {
			_, _ = w.Write(make([]byte, 2<<20))
			time.Sleep(timeout / 2)
		}
		if r.URL.Path != "/steady" {
			<-r.Context().Done()
		}
	}))
	post := func(path string, limit int64) error {
		return c.Post(t.Context(), Request{Path: path, Limit: limit}, func(Reply) error { return nil })
	}
	require.NoError(t, post("steady", 8<<20), "it takes longer than the time-out, and keeps coming")
	require.Equal(t, TooLarge, MeaningOf(post("steady", 1<<20)))
	require.Equal(t, TooLarge, MeaningOf(post("stops", 8<<20)))
	err := post("hangs", SmallReply)
	require.ErrorContains(t, err, "no answer within")
	require.Equal(t, Failed, MeaningOf(err))
}

func TestAPrivateAuthorityAndASocketFile(t *testing.T) {
	t.Parallel()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { echo(w, r, never) })
	secure := httptest.NewTLSServer(handler)
	defer secure.Close()
	_, err := Call[int](t.Context(), openOne(t, Options{}, secure.URL), "echo", 1, SmallReply)
	require.ErrorContains(t, err, "certificate")
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	requireEchoes(t, openOne(t, Options{RootCAs: roots}, secure.URL), 2)

	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	defer listener.Close()
	go func() { _ = http.Serve(listener, handler) }()
	requireEchoes(t, openOne(t, Options{}, "unix://"+path), 2)
}
