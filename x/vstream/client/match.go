package client

import "encoding/json"

// Match is an entry that a subscription delivers.
type Match struct {
	Entry
	Filters []int // the indexes of the filters that matched

	cursor Cursor
}

// Cursor returns the cursor from which [Resume] goes on with the next match, even
// inside a block. It is the subscription's, not the stream's.
func (m Match) Cursor() Cursor { return m.cursor }

// MarshalJSON gives the entry's form with "filters" added, as a stream server sends it.
func (m Match) MarshalJSON() ([]byte, error) {
	return m.AppendJSON(nil), nil
}

// AppendJSON appends the form of [Match.MarshalJSON].
func (m Match) AppendJSON(text []byte) []byte {
	text = m.Entry.AppendJSON(text)
	filters, _ := json.Marshal(m.Filters) // numbers always encode
	return append(append(append(text[:len(text)-1], `,"filters":`...), filters...), '}')
}

// UnmarshalJSON reads the form that MarshalJSON writes, which has no cursor.
func (m *Match) UnmarshalJSON(data []byte) error {
	*m = Match{}
	if err := m.Entry.UnmarshalJSON(data); err != nil {
		return err
	}
	return json.Unmarshal(data, &struct{ Filters *[]int }{&m.Filters})
}
