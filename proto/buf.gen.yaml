version: v2
plugins:
  - local: protoc-gen-gocosmos
    out: build/proto-out
    opt:
      - plugins=interfacetype+grpc
      - Mgoogle/protobuf/any.proto=github.com/cosmos/gogoproto/types/any
      - Mcosmos/app/v1alpha1/module.proto=cosmossdk.io/api/cosmos/app/v1alpha1
  - local: protoc-gen-grpc-gateway
    out: build/proto-out
    opt: [logtostderr=true, allow_colon_final_segments=true]
