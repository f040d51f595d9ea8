package types

import (
	"context"
	"strings"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/x/authz"
)

// maxNamePrefixes bounds the work of Accept. Reading the grant has paid for that much.
const maxNamePrefixes = 16

var _ authz.Authorization = (*PublishAuthorization)(nil)

// MsgTypeURL returns the type URL of the operation's message, which is also what
// revokes its grant. It is empty for an unknown operation.
func (o Operation) MsgTypeURL() string {
	switch o {
	case OperationUpdateState:
		return sdk.MsgTypeURL(&MsgUpdateState{})
	case OperationFinish:
		return sdk.MsgTypeURL(&MsgFinish{})
	case OperationFail:
		return sdk.MsgTypeURL(&MsgFail{})
	case OperationFork:
		return sdk.MsgTypeURL(&MsgFork{})
	}
	return ""
}

// MsgTypeURL implements [authz.Authorization].
func (m *PublishAuthorization) MsgTypeURL() string { return m.Operation.MsgTypeURL() }

// ValidateBasic checks the operation, and that each prefix could start a name.
func (m *PublishAuthorization) ValidateBasic() error {
	if m.MsgTypeURL() == "" {
		return sdkerrors.ErrInvalidRequest.Wrapf("the operation is %s; choose update-state, finish, fail or fork", m.Operation)
	}
	if count := len(m.NamePrefixes); count < 1 || count > maxNamePrefixes {
		return sdkerrors.ErrInvalidRequest.Wrapf("the grant has %d name prefixes, and must have 1 to %d; the empty one covers every name",
			count, maxNamePrefixes)
	}
	for _, prefix := range m.NamePrefixes {
		if err := ValidatePrefix(prefix); err != nil {
			return err
		}
	}
	return nil
}

// Accept allows the operation's message if its name has one of the prefixes. Use
// never changes the grant.
func (m *PublishAuthorization) Accept(_ context.Context, msg sdk.Msg) (authz.AcceptResponse, error) {
	named, ok := msg.(interface{ GetName() string })
	if !ok || sdk.MsgTypeURL(msg) != m.MsgTypeURL() {
		return authz.AcceptResponse{}, sdkerrors.ErrInvalidType.Wrapf("the grant is for %s, not %s", m.MsgTypeURL(), sdk.MsgTypeURL(msg))
	}
	for _, prefix := range m.NamePrefixes {
		// No name can step out of its prefix, since IDs have no ".." segment.
		if strings.HasPrefix(named.GetName(), prefix) {
			return authz.AcceptResponse{Accept: true}, nil
		}
	}
	return authz.AcceptResponse{}, sdkerrors.ErrUnauthorized.Wrapf("the grant covers names that start with one of %q, and not %.255q",
		m.NamePrefixes, named.GetName())
}
