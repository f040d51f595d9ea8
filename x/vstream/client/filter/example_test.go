package filter_test

import (
	"fmt"
	"log"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func Example() {
	large, err := filter.ParseClause("bid.price >= 10")
	if err != nil {
		log.Fatal(err)
	}
	matcher, err := filter.Compile(
		filter.Filter{Prefixes: []string{"dex/"}, Where: []filter.Clause{large}},
		filter.Filter{Streams: []string{"dex/atom"}},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(matcher.Match("dex/atom", types.EndStateOpen, []byte(`{"bid":{"price":"10.0"}}`)).Indexes())
	fmt.Println(matcher.Match("dex/osmo", types.EndStateOpen, []byte(`{"bid":{"price":9}}`)).Indexes())
	// Output:
	// [0 1]
	// []
}
