"""What a model file may ask of us. Each limit is far above what real models need."""

MAX_NODES = 1_000_000
# protobuf parses 100 nested messages, and each body costs three: node, attribute and graph.
MAX_NESTING = 30
MAX_SPARSE_ELEMENTS = 2**32
MAX_TEXT_BYTES = 256 * 1024**2
# protobuf cannot hold more in one message.
MAX_PROTO_BYTES = 2**31 - 1

# Smaller tensors stay in the skeleton, because shape inference reads their values.
INLINE_BYTES = 1024
