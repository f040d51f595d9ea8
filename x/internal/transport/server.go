package transport

import "encoding/json"

// ServerRefusal returns the error for a reply that is not what a stream server was asked for.
func (c *Client) ServerRefusal(reply Reply) *Error {
	var body struct {
		Code    int             `json:"code"`
		Message string          `json:"message"`
		Error   json.RawMessage `json:"error"`
	}
	const grpcCodes = 16
	text := reply.Body[:min(len(reply.Body), refusalReply)]
	switch err := json.Unmarshal(text, &body); {
	case err == nil && len(body.Error) > 0: // a provider's, in the form that it gives to a node's clients
		answer := rpcAnswer(body.Error)
		if answer.Meaning() != Absent {
			return c.Refusal(reply, answer)
		}
	case err == nil && 0 < body.Code && body.Code <= grpcCodes:
		return c.Refusal(reply, Answer{From: StreamServer, Code: body.Code, Text: body.Message})
	}
	return c.Refusal(reply, Answer{Text: string(text)})
}
