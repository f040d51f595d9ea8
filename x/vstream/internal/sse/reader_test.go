package sse

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// readAll returns each event as NAME=DATA, and the error that ended them.
func readAll(r io.Reader) (events []string, err error) {
	for reader := NewReader(r); ; {
		name, data, err := reader.Next()
		if err != nil {
			return events, err
		}
		events = append(events, name+"="+string(data))
	}
}

func TestReader(t *testing.T) {
	for text, want := range map[string][]string{
		"event: a\ndata: 1\n\ndata:2\r\ndata\r\ndata:  3\r\n\r\n": {"a=1", "=2\n\n 3"},
		": a comment\nevent: a\n\nid: 4\ndata: 1\n\n":             {"=1"},
		"data: 1\n\nevent: a\ndata: cut short\n":                  {"=1"},
	} {
		events, err := readAll(strings.NewReader(text))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.Equal(t, want, events)
	}
	for _, endless := range []string{"x", "data: x\n", ":\n"} {
		_, err := readAll(strings.NewReader(strings.Repeat(endless, maxEventBytes+1)))
		require.ErrorIs(t, err, errTooLarge)
	}
}

// FuzzReader checks that a response that is cut anywhere gives only events that the whole
// gives, and that any text stays data once it is encoded.
func FuzzReader(f *testing.F) {
	f.Add([]byte("event: checkpoint\r\nid: 1\ndata: {}\n\n: note\ndata\ndata: x\n\n"), uint(30))
	f.Fuzz(func(t *testing.T, response []byte, cut uint) {
		whole, _ := readAll(bytes.NewReader(response))
		part := bytes.TrimRight(response[:cut%uint(len(response)+1)], "\r") // a last CR would end its line
		events, _ := readAll(iotest.OneByteReader(bytes.NewReader(part)))
		require.LessOrEqual(t, len(events), len(whole))
		for i, event := range events {
			require.Equal(t, whole[i], event)
		}

		problem := Problem{Message: string(response[:min(len(response), maxEventBytes/8)])}
		data, err := json.Marshal(problem)
		require.NoError(t, err)
		events, _ = readAll(bytes.NewReader(Encode(EventProblem, problem)))
		require.Equal(t, []string{EventProblem + "=" + string(data)}, events)
	})
}
