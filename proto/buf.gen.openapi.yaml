version: v2
plugins:
  - local: protoc-gen-swagger
    out: build/proto-out
    strategy: all
    opt: [logtostderr=true, allow_merge=true, merge_file_name=openapi, fqn_for_swagger_name=true]
