package publish

import (
	"errors"
	"fmt"
	"strings"

	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/x/authz"

	"github.com/vstream-zone/vstream/x/internal/txnode"
)

// wrap returns msg as a transaction holds it: inside a MsgExec, if the signer is not the owner.
// Messages share none, since the SDK refuses more than 100 in one.
func (p *Publisher) wrap(msg sdk.Msg) (sdk.Msg, error) {
	if p.signer == p.address {
		return msg, nil
	}
	packed, err := codectypes.NewAnyWithValue(msg)
	return &authz.MsgExec{Grantee: p.signer, Msgs: []*codectypes.Any{packed}}, err
}

// explainExec makes the refusal of a MsgExec fit to read. x/authz quotes the whole
// message before the cause, and none of the values in it may be taken for a cause.
func explainExec(err error) error {
	const quoteStart, quoteEnd = "failed to execute message; message owner:", " : "
	refusal, refused := errors.AsType[*txnode.Refusal](err)
	if !refused {
		return err
	}
	before, quote, _ := strings.Cut(refusal.Log, quoteStart)
	if end := strings.LastIndex(quote, quoteEnd); end >= 0 {
		refusal.Log = before + quote[end+len(quoteEnd):]
	}
	if errors.Is(err, authz.ErrNoAuthorizationFound) {
		return fmt.Errorf(`the owner has not allowed this operation, which "tx vstream grant" does: %w`, err)
	}
	return err
}
