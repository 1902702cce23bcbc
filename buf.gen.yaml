version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: internal/gen
    opt: module=github.com/tenure-lease/tenure/internal/gen
  - local: protoc-gen-connect-go
    out: internal/gen
    opt:
      - module=github.com/tenure-lease/tenure/internal/gen
  - local: protoc-gen-go-vtproto
    out: internal/gen
    opt:
      - module=github.com/tenure-lease/tenure/internal/gen
      - features=marshal+unmarshal+size
    types:
      - tenure.v1.CallBatch
      - tenure.v1.ReplyBatch
      - tenure.forward.v1.CallBatch
      - tenure.forward.v1.AnswerBatch
      - tenure.peer.v1.Envelope
