package command

import (
	"errors"
	"regexp"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const exitNotFound = 6

type notFoundError struct{ error }

func (notFoundError) ExitCode() int { return exitNotFound }

// rpcWrapping is what gRPC and ABCI put around a query's own message.
var rpcWrapping = regexp.MustCompile(`^(rpc error: code = \w+ desc = )+|: (key not found|invalid request)$`)

// queryError gives an error of the module's generated query commands the wording and
// the exit status that the reader commands have. It leaves any other as it is.
func queryError(cmd *cobra.Command, err error) error {
	if cmd == nil || !cmd.HasParent() || cmd.Parent().Name() != types.ModuleName || topCommand(cmd).Name() != "query" {
		return err
	}
	plain := errors.New(rpcWrapping.ReplaceAllString(err.Error(), ""))
	switch status.Code(err) {
	case codes.NotFound:
		return notFoundError{plain}
	case codes.InvalidArgument:
		return usageError{plain}
	default:
		return err
	}
}
