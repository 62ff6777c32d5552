"""The interfaces of two kinds of decoder, with next to nothing behind them."""

import numpy as np
from onnx import numpy_helper

from tests.support.building import parse_model

# As Optimum merges the graphs with and without a cache.
MERGED_DECODER = """
    g (int64[batch, seq] ids, float[batch, past, 1] past_key, bool[1] use_cache_branch)
    => (float[batch, ?, 1] present) <float[4, 1] table = {1, 2, 3, 4}> {
        present = If(use_cache_branch)<
            then_branch = later () => (float[?, ?, 1] a) {
                new = Gather(table, ids)  a = Concat<axis = 1>(past_key, new) },
            else_branch = first () => (float[?, ?, 1] b) { b = Gather(table, ids) }>
    }"""


def fused_decoder(window=-1):
    """As onnxruntime-genai builds one: GroupQueryAttention, and a head size that is a symbol."""
    model = parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (int64[batch, seq] input_ids, int64[batch, total] attention_mask,
           float[batch, 1, past, kv_cache_dim] past_key,
           float[batch, 1, past, kv_cache_dim] past_value)
        => (float[batch, seq, 32] y) <int64[1] one = {{1}}, int64 second = {{1}}> {{
            qkv = Gather(table, input_ids)
            kept = ReduceSum<keepdims = 0>(attention_mask, one)
            last = Sub(kept, one)  lengths = Cast<to = 6>(last)
            shape = Shape(attention_mask)  size = Gather(shape, second)  all = Cast<to = 6>(size)
            y, key, value = com.microsoft.GroupQueryAttention<
                num_heads = 2, kv_num_heads = 1, local_window_size = {window}
            >(qkv, "", "", past_key, past_value, lengths, all)
        }}""")
    table = np.random.default_rng(0).standard_normal((20, 64), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    return model
