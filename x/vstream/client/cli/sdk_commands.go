package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"time"

	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	sdkRequestTimeout = 30 * time.Second
	sdkReplyBytes     = 256 << 20
)

// AddProviderFlags makes the SDK's client commands, at and below cmd, reach their --node as
// this package's do: with --header, --ca-file and --request-timeout, with a key anywhere in
// the address and never in an error, and through the proxy variables. Call it after autocli
// has run. It leaves out "wait-tx", which opens a connection of its own.
func AddProviderFlags(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		AddProviderFlags(below)
	}
	// A --node that has these flags already is of another type.
	run, flag := cmd.RunE, cmd.Flags().Lookup(flags.FlagNode)
	if run == nil || flag == nil || flag.Value.Type() != "string" || cmd.HasSubCommands() || cmd.Name() == "wait-tx" {
		return
	}
	cmdline.AddConnectionFlags(cmd, flags.FlagNode)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		nodes := []string{cmp.Or(cmdline.Node(cmd), defaultNode)}
		connection, err := cmdline.ReadConnection(cmd, nodes)
		if err != nil {
			return err
		}
		opened, err := transport.Open(transport.Options{
			Headers: connection.Headers, RootCAs: connection.RootCAs, Timeout: cmp.Or(connection.RequestTimeout, sdkRequestTimeout),
		}, nodes...)
		if err != nil {
			return cmdline.Usage(err)
		}
		node := opened[0]
		defer node.Close()
		stock, err := rpchttp.NewWithClient(node.Name(), "/websocket", &http.Client{Transport: stockRequests{node}})
		if err != nil {
			return err
		}
		if err := sdkclient.SetCmdClientContext(cmd, sdkclient.GetClientContextFromCmd(cmd).WithNodeURI(nodes[0]).WithClient(stock)); err != nil {
			return err
		}
		return run(cmd, args)
	}
}

// stockRequests carries the requests of CometBFT's own client, which the SDK's commands need.
type stockRequests struct{ node *transport.Client }

func (s stockRequests) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	request := transport.Request{Method: "the request", Header: req.Header, Body: body, Limit: sdkReplyBytes, Once: true}
	err = s.node.Post(req.Context(), request, func(reply transport.Reply) error {
		var answer struct{ Error any }
		if body = reply.Body; reply.Status != http.StatusOK || json.Unmarshal(body, &answer) != nil {
			return s.node.ServerRefusal(reply)
		}
		if answer.Error != nil { // the SDK acts on the node's own, so they pass
			if refusal := s.node.ServerRefusal(reply); refusal.Meaning == transport.Busy {
				return refusal
			}
			body = []byte(s.node.Scrub(string(body)))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &http.Response{Status: "200 OK", StatusCode: http.StatusOK, Proto: req.Proto, Body: io.NopCloser(bytes.NewReader(body))}, nil
}
