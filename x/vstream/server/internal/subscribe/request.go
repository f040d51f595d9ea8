package subscribe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

// parseRequest refuses whatever it does not know: a misspelled start that was ignored
// would lose entries.
func parseRequest(r *http.Request, body []byte) (request sse.Request, err error) {
	switch {
	case r.Method != http.MethodPost:
		request, err = parseQuery(r.URL.RawQuery)
	case r.URL.RawQuery != "":
		err = errors.New("a POST has the whole request in its body, and none of it in the URL")
	default:
		request, err = parseBody(body)
	}
	if id := r.Header.Get("Last-Event-ID"); id != "" && err == nil {
		height, parseErr := strconv.ParseInt(id, 10, 64)
		if parseErr != nil || height < 0 || height == math.MaxInt64 {
			err = fmt.Errorf("the header Last-Event-ID is %.40q, and must be a checkpoint's height", id)
		}
		// A checkpoint at 0 may stand amid an earlier chain's entries, which only the journal's sequence selects.
		if height > 0 || request.FromJournalSequence == 0 {
			request.FromHeight, request.FromJournalSequence = height+1, 0
		}
	}
	if err != nil {
		return sse.Request{}, problemf(sse.CodeInvalidArgument, "%v", err)
	}
	return request, nil
}

func parseBody(body []byte) (sse.Request, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	var request struct {
		sse.Request
		Filters json.RawMessage `json:"filters"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&request)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("it has %.40s in the wrong place, near byte %d", wrong.Value, wrong.Offset)
	} else if err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		err = errors.New("it goes on after the object")
	}
	if err != nil {
		return sse.Request{}, fmt.Errorf(`the body is not like {"filters": [{"prefixes": ["dex/"]}], "from_height": 7, "prove": true}: %.200s`, err.Error())
	}
	if request.Filters != nil {
		request.Request.Filters, err = filter.Parse(request.Filters)
	}
	return request.Request, err
}

func parseQuery(raw string) (request sse.Request, err error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return request, fmt.Errorf("the query is malformed: %w", err)
	}
	if named := (filter.Filter{Streams: query["stream"], Prefixes: query["prefix"]}); len(named.Streams)+len(named.Prefixes) > 0 {
		request.Filters = append(request.Filters, named)
	}
	for _, text := range query["filters"] {
		filters, err := filter.Parse([]byte(text))
		if err != nil {
			return request, err
		}
		request.Filters = append(request.Filters, filters...)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value, want := query.Get(name), "a whole number"
		switch name {
		case "stream", "prefix", "filters":
			continue
		case "from_height":
			request.FromHeight, err = strconv.ParseInt(value, 10, 64)
		case "from_journal_sequence":
			request.FromJournalSequence, err = strconv.ParseUint(value, 10, 64)
		case "prove":
			request.Prove, err = strconv.ParseBool(value)
			want = "true or false"
		case "partial":
			request.Partial, err = strconv.ParseBool(value)
			want = "true or false"
		default:
			return request, fmt.Errorf("the parameter %.40q is unknown; there are stream, prefix, filters, from_height, from_journal_sequence, prove and partial", name)
		}
		if err != nil || len(query[name]) > 1 {
			return request, fmt.Errorf("%s is %.40q, and must be %s, given once", name, query[name][:min(2, len(query[name]))], want)
		}
	}
	if len(request.Filters) == 0 {
		return request, errors.New("name what to send with stream=ID, prefix=P or filters=JSON")
	}
	return request, nil
}
