package serverv1_test

import (
	"fmt"
	"log"

	"github.com/cosmos/gogoproto/jsonpb"

	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// A request has the same fields over gRPC and in the JSON of the HTTP port.
func Example() {
	request := &serverv1.HistoryRequest{Stream: "ticker/blocks", Limit: 2}
	body, err := (&jsonpb.Marshaler{OrigName: true}).MarshalToString(request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("POST /v1/history", body)
	// Output: POST /v1/history {"stream":"ticker/blocks","limit":2}
}
