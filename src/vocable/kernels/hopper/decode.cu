// A decoding step of a few rows through every layer of the language model.
//
// The step is bound by reading the weights, so the first blocks stream them without pause and
// multiply them (decode_products.cuh). Each of the others attends for one row and one head of keys
// (decode_attention.cuh). They pass activations through the L2 cache (decode_step.cuh).

#include "common.cuh"
#include "decode_step.cuh"
#include "decode_ring.cuh"
#include "decode_products.cuh"
#include "decode_softmax.cuh"
#include "decode_attention.cuh"

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1) decode(
    const u16* x, u16* y, Exchange* exchanges, const Layer* layers, int num_layers, int num_rows,
    float eps, const float* rotary, const i64* positions, const i64* pages, int pages_per_row,
    u16* cache, int num_cells, const i64* watched, const i64* texts, float* trace, const i64* slots,
    int steps, int channels, int text_tokens) {
  Step step{x, y, exchanges, layers, num_layers, num_rows, eps};
  if (blockIdx.x < PRODUCT_BLOCKS) return run_products(step);

  int row = (blockIdx.x - PRODUCT_BLOCKS) / KV_HEADS;
  int kv_head = (blockIdx.x - PRODUCT_BLOCKS) % KV_HEADS;
  int position = positions[row];
  Sequence sequence{
      row, kv_head, position, pages + row * pages_per_row, cache + kv_head * HEAD, num_cells};
  Watch watch{};
  if (watched) {
    i64 slot = slots[row];
    trace += (slot * steps + position % steps) * channels * text_tokens;
    int first = texts[2 * slot], length = texts[2 * slot + 1];
    watch = {watched + 2 * kv_head, trace, text_tokens, first, length};
  }
  run_attention(step, sequence, watch, rotary + position * HEAD);
}
