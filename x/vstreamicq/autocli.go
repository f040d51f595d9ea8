package vstreamicq

import (
	autocliv1 "cosmossdk.io/api/cosmos/autocli/v1"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// AutoCLIOptions describes the query commands. [AppModule.GetTxCmd] has the others.
func (AppModule) AutoCLIOptions() *autocliv1.ModuleOptions {
	return &autocliv1.ModuleOptions{
		Query: &autocliv1.ServiceCommandDescriptor{
			Service: types.Query_serviceDesc.ServiceName,
			Short:   "Query what this chain follows on others",
			RpcCommandOptions: []*autocliv1.RpcCommandOptions{
				{
					RpcMethod:      "Show",
					Use:            "show QUERY",
					Short:          "Show a query, and the last entry that it delivered to an account",
					Example:        "  query vstreamicq show 1",
					PositionalArgs: []*autocliv1.PositionalArgDescriptor{{ProtoField: "id"}},
				},
				{
					RpcMethod:   "List",
					Use:         "list",
					Short:       "List queries, with those that closed lately",
					Example:     "  query vstreamicq list --page-reverse --page-limit 10",
					FlagOptions: map[string]*autocliv1.FlagOptions{"owner": {Usage: "list only the queries of this address"}},
				},
				{
					RpcMethod:      "Pending",
					Use:            "pending CLIENT",
					Short:          "List the open and stalled queries of an IBC client",
					Example:        "  query vstreamicq pending 07-tendermint-0",
					PositionalArgs: []*autocliv1.PositionalArgDescriptor{{ProtoField: "client_id"}},
				},
				{
					RpcMethod: "Params",
					Use:       "params",
					Short:     "Show the deposit and the limits",
					Example:   "  query vstreamicq params",
				},
			},
		},
	}
}
