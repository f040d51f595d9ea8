package listener

import (
	"context"
	"time"
)

// Role says what a token may do with the listeners in its scope.
type Role string

const (
	// RoleConsume may look at listeners, and consume them.
	RoleConsume Role = "consume"
	// RoleManage may also create, change and delete them.
	RoleManage Role = "manage"
)

// Token describes a named token. A listener is in its scope if the listener's name starts
// with Listeners, and all the streams that it names start with one of Prefixes.
type Token struct {
	// Name has the form of a listener's.
	Name      string `json:"name"`
	Role      Role   `json:"role"`
	Listeners string `json:"listeners,omitempty"`
	// Prefixes, if there are none, allows all streams.
	Prefixes []string `json:"prefixes,omitempty"`

	// CreatedAt is set by the server.
	CreatedAt time.Time `json:"created_at,omitzero"`
	// Secret is the token itself. Only [Client.CreateToken] returns it.
	Secret string `json:"token,omitempty"`
}

// CreateToken makes a token. Like the other methods for tokens, it needs the operator's own.
func (c *Client) CreateToken(ctx context.Context, token Token) (Token, error) {
	return call[Token](ctx, c, "createToken", token)
}

// Tokens returns all named tokens, by name.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return call[[]Token](ctx, c, "listTokens")
}

// RevokeToken removes a token, and ends the connections that use it.
func (c *Client) RevokeToken(ctx context.Context, name string) (Token, error) {
	return call[Token](ctx, c, "revokeToken", name)
}
