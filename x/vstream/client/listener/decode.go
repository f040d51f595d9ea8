package listener

import "encoding/json"

func decodeMessage(text []byte) (*message, error) {
	m := new(message)
	return m, json.Unmarshal(text, m)
}
