package command

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const exitNotFound = 6

type notFoundError struct{ error }

func (notFoundError) ExitCode() int { return exitNotFound }

var (
	// rpcWrapping is what gRPC and ABCI put around a query's own message.
	rpcWrapping = regexp.MustCompile(`^(rpc error: code = \w+ desc = )+|: (key not found|invalid request)$`)
	noAccount   = regexp.MustCompile(`account (\w+) not found`)
)

// explain words the errors of the commands that the SDK runs as those of the stream commands
// are: without wrapping, with what to do next, and with the same exit statuses.
func explain(cmd *cobra.Command, err error) error {
	if cmd == nil {
		return err
	}
	top := topCommand(cmd).Name()
	if top != "query" && top != "tx" && top != "status" {
		return err
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w; start a node, as \"%s dev\" does, or give --node the RPC address of one", err, binaryName)
	}
	if top == "tx" {
		if err == io.EOF { //nolint:errorlint // the question returns it bare, and a file that ends early does not
			return errors.New("nothing was sent, since the input ended before an answer; give --yes to skip the confirmation")
		}
		if account := noAccount.FindStringSubmatch(err.Error()); account != nil && status.Code(err) == codes.NotFound {
			return fmt.Errorf("the chain has no account %s; send it some tokens first", account[1])
		}
	}
	if top != "query" || cmd.Parent().Name() != types.ModuleName {
		return err
	}
	plain := errors.New(rpcWrapping.ReplaceAllString(err.Error(), ""))
	switch status.Code(err) {
	case codes.NotFound:
		return notFoundError{plain}
	case codes.InvalidArgument:
		return usageError{plain}
	}
	if _, fromNode := status.FromError(err); fromNode {
		return plain
	}
	return err
}
