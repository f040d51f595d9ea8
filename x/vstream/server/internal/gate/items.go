package gate

import (
	"strings"

	gogoproto "github.com/cosmos/gogoproto/proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// An item of two or three bytes can take fifty times that once it is decoded. So items are
// counted first, whatever the request. Each method's own limits are lower.
const (
	// maxItems is above the 24,000 of the largest valid filters.
	maxItems  = 32_768
	itemBytes = 128
)

var errTooManyItems = status.Errorf(codes.InvalidArgument, "the request has more than %d items in its lists and objects", maxItems)

// jsonItems counts the elements and members in JSON that comes bit by bit.
type jsonItems struct {
	count             int
	inString, escaped bool
}

func (j *jsonItems) scan(text []byte) {
	for _, b := range text {
		switch {
		case j.escaped:
			j.escaped = false
		case b == '"':
			j.inString = !j.inString
		case j.inString:
			j.escaped = b == '\\'
		case b == ',' || b == '[':
			j.count++
		}
	}
}

// queryItems counts a query's parameters, and the commas of any JSON in them.
func queryItems(raw string) (count int) {
	for _, separator := range []string{"&", ",", "%2C", "%2c"} {
		count += strings.Count(raw, separator)
	}
	return count
}

// CheckItems refuses the encoding of a protobuf message that has too many fields.
func CheckItems(encoded []byte, message gogoproto.Message) error {
	if len(encoded) <= 2*maxItems { // a field takes two bytes
		return nil
	}
	descriptor, _ := gogoproto.HybridResolver.FindDescriptorByName(protoreflect.FullName(gogoproto.MessageName(message)))
	described, _ := descriptor.(protoreflect.MessageDescriptor)
	if countFields(encoded, described, 0) > maxItems {
		return errTooManyItems
	}
	return nil
}

// countFields adds to a count until it is past the limit.
func countFields(encoded []byte, message protoreflect.MessageDescriptor, count int) int {
	for len(encoded) > 0 && count <= maxItems {
		number, kind, length := protowire.ConsumeField(encoded)
		if length < 0 { // the decoder may be more lenient, so assume the worst of the rest
			return count + len(encoded)/2
		}
		if count++; message != nil && kind == protowire.BytesType {
			if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil {
				_, _, tag := protowire.ConsumeTag(encoded)
				inner, _ := protowire.ConsumeBytes(encoded[tag:])
				count = countFields(inner, field.Message(), count)
			}
		}
		encoded = encoded[length:]
	}
	return count
}
