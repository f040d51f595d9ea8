package module

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	autocliv1 "cosmossdk.io/api/cosmos/autocli/v1"

	"github.com/cosmos/cosmos-sdk/version"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// AutoCLIOptions describes the module's commands.
func (AppModule) AutoCLIOptions() *autocliv1.ModuleOptions {
	ids := []*autocliv1.PositionalArgDescriptor{{ProtoField: "ids", Varargs: true}}
	return &autocliv1.ModuleOptions{
		Tx: txOptions(),
		Query: &autocliv1.ServiceCommandDescriptor{
			Service: types.Query_serviceDesc.ServiceName,
			Short:   "Query streams, without proofs",
			SubCommands: map[string]*autocliv1.ServiceCommandDescriptor{"log": {
				Service: types.Log_serviceDesc.ServiceName,
				Short:   "Query the log over the journal",
				RpcCommandOptions: []*autocliv1.RpcCommandOptions{{
					RpcMethod: "Head",
					Use:       "head",
					Short:     "Show the log's head; a chain of format 1 has none",
					Example:   example("query vstream log head"),
				}},
			}},
			RpcCommandOptions: []*autocliv1.RpcCommandOptions{
				{
					RpcMethod:      "Cell",
					Use:            "cell ID",
					Short:          "Show a stream's cell: the values of the last block that published to it",
					Example:        example("query vstream cell ticker/blocks --height 100"),
					PositionalArgs: []*autocliv1.PositionalArgDescriptor{{ProtoField: "id"}},
				},
				{
					RpcMethod:      "Cells",
					Use:            "cells ID...",
					Short:          "Show the cells of several streams at one height",
					Example:        example("query vstream cells dex/book dex/trades"),
					PositionalArgs: ids,
				},
				{
					RpcMethod:      "Heads",
					Use:            "heads ID...",
					Short:          "Show where several streams stand at one height, without their values",
					Example:        example("query vstream heads dex/book dex/trades"),
					PositionalArgs: ids,
				},
				{
					RpcMethod: "Streams",
					Use:       "streams",
					Short:     "List streams in order of ID, without their values",
					Example:   example("query vstream streams --prefix oracle/ --page-limit 20"),
					FlagOptions: map[string]*autocliv1.FlagOptions{
						"prefix": {Usage: "list only IDs that start with this text"},
					},
				},
				{
					RpcMethod: "Params",
					Use:       "params",
					Short:     "Show the limits on values and cells, and who may publish",
					Example:   example("query vstream params"),
				},
			},
		},
	}
}

// txOptions serves chains that don't mount cli.TxCommand. Where that is mounted, its
// commands stand and only update-params is added.
func txOptions() *autocliv1.ServiceCommandDescriptor {
	const bytesHelp = "Each value is read as the name of a file if there is one, else as hex, else as base64."
	type positional = []*autocliv1.PositionalArgDescriptor
	return &autocliv1.ServiceCommandDescriptor{
		Service:              types.Msg_serviceDesc.ServiceName,
		Short:                "Publish to streams",
		EnhanceCustomCommand: true,
		RpcCommandOptions: []*autocliv1.RpcCommandOptions{
			{
				RpcMethod:      "UpdateState",
				Use:            "update-state NAME VALUE...",
				Short:          "Append values to a stream, creating it if need be",
				Long:           bytesHelp,
				Example:        example("tx vstream update-state price/atom price.json --from alice"),
				PositionalArgs: positional{{ProtoField: "name"}, {ProtoField: "values", Varargs: true}},
			},
			{
				RpcMethod:      "Finish",
				Use:            "finish NAME VALUE",
				Short:          "End a stream for good with a last value",
				Long:           bytesHelp,
				Example:        example("tx vstream finish auction/7 result.json --from alice"),
				PositionalArgs: positional{{ProtoField: "name"}, {ProtoField: "value"}},
			},
			{
				RpcMethod:      "Fail",
				Use:            "fail NAME REASON",
				Short:          "End a stream for good with an error",
				Long:           bytesHelp,
				Example:        example("tx vstream fail auction/7 reason.txt --from alice"),
				PositionalArgs: positional{{ProtoField: "name"}, {ProtoField: "reason"}},
			},
			{
				RpcMethod:      "Fork",
				Use:            "fork NAME PARENT VALUE...",
				Short:          "Start a stream that continues the history of the stream with ID PARENT",
				Long:           bytesHelp,
				Example:        example("tx vstream fork my-ticks ticker/blocks first.json --from alice"),
				PositionalArgs: positional{{ProtoField: "name"}, {ProtoField: "parent"}, {ProtoField: "values", Varargs: true}},
			},
			asProposal(&autocliv1.RpcCommandOptions{
				RpcMethod: "UpdateParams",
				Use:       "update-params PARAMS",
				Short:     "Propose new limits to governance, as JSON that gives every field",
				Example: example(`tx vstream update-params '{"max_value_bytes":1024,"max_cell_bytes":65536,"max_cell_values":100,"accounts_may_publish":true}' \
    --title 'Smaller values' --summary 'One kilobyte is enough.' --deposit 10000000stake --from alice`),
				PositionalArgs: positional{{ProtoField: "params"}},
			}),
		},
	}
}

// asProposal has a command submit its message to governance. It sets the field GovProposal
// by name, as the cosmossdk.io/api of SDK v0.50 lacks it. There the command is left out.
func asProposal(command *autocliv1.RpcCommandOptions) *autocliv1.RpcCommandOptions {
	message := command.ProtoReflect()
	if field := message.Descriptor().Fields().ByName("gov_proposal"); field != nil {
		message.Set(field, protoreflect.ValueOfBool(true))
	} else {
		command.Skip = true
	}
	return command
}

func example(line string) string { return "  " + version.AppName + " " + line }
