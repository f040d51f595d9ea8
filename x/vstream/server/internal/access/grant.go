// Package access says who may do what with listeners: the operator's token, which has every
// right, and named tokens with a role and a scope.
//
// A refused request is a [*listener.Error]. Any other error is the database's.
package access

import (
	"regexp"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
)

// RoleOperator is that of the token file, and of no named token.
const RoleOperator listener.Role = "operator"

// roles each have the rights of those before.
var roles = []listener.Role{listener.RoleConsume, listener.RoleManage, RoleOperator}

// Operator has every right.
var Operator = &Grant{Token: listener.Token{Role: RoleOperator}}

// Grant is what a token allows.
type Grant struct {
	listener.Token
	revoked chan struct{}
}

// Revoked is closed once the token is.
func (g *Grant) Revoked() <-chan struct{} { return g.revoked }

// Has reports whether the token has the rights of a role.
func (g *Grant) Has(role listener.Role) bool {
	return slices.Index(roles, g.Role) >= slices.Index(roles, role)
}

// CoversName reports whether a listener's name is in the scope.
func (g *Grant) CoversName(name string) bool { return strings.HasPrefix(name, g.Listeners) }

// CoversStreams reports whether all streams that start with an ID or prefix are in the scope.
func (g *Grant) CoversStreams(name string) bool {
	return len(g.Prefixes) == 0 || slices.ContainsFunc(g.Prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// CheckName checks the name of a listener or a token, which a request has in some field.
func CheckName(field, name string) error {
	if !validName.MatchString(name) {
		return jsonrpc.Refuse(listener.ErrInvalid, "%s %.130q must be 1 to 128 of A-Z a-z 0-9 . _ - and start with a letter or a digit", field, name)
	}
	return nil
}
