package vstream

import (
	autocliv1 "cosmossdk.io/api/cosmos/autocli/v1"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// AutoCLIOptions describes the module's commands.
func (AppModule) AutoCLIOptions() *autocliv1.ModuleOptions {
	ids := []*autocliv1.PositionalArgDescriptor{{ProtoField: "ids", Varargs: true}}
	return &autocliv1.ModuleOptions{
		Query: &autocliv1.ServiceCommandDescriptor{
			Service: types.Query_serviceDesc.ServiceName,
			Short:   "Query streams, without proofs",
			RpcCommandOptions: []*autocliv1.RpcCommandOptions{
				{
					RpcMethod:      "Cell",
					Use:            "cell ID",
					Short:          "Show a stream's cell: the values of the last block that published to it",
					Example:        "  query vstream cell ticker/blocks --height 100",
					PositionalArgs: []*autocliv1.PositionalArgDescriptor{{ProtoField: "id"}},
				},
				{
					RpcMethod:      "Cells",
					Use:            "cells ID...",
					Short:          "Show the cells of several streams at one height",
					Example:        "  query vstream cells dex/book dex/trades",
					PositionalArgs: ids,
				},
				{
					RpcMethod:      "Heads",
					Use:            "heads ID...",
					Short:          "Show where several streams stand at one height, without their values",
					Example:        "  query vstream heads dex/book dex/trades",
					PositionalArgs: ids,
				},
				{
					RpcMethod: "Streams",
					Use:       "streams",
					Short:     "List streams in order of ID, without their values",
					Example:   "  query vstream streams --prefix oracle/ --page-limit 20",
					FlagOptions: map[string]*autocliv1.FlagOptions{
						"prefix": {Usage: "list only IDs that start with this text"},
					},
				},
				{
					RpcMethod: "Params",
					Use:       "params",
					Short:     "Show the limits on values and cells",
					Example:   "  query vstream params",
				},
			},
		},
	}
}
