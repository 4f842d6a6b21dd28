// A residual unit of the vocoder, x + second(snake(first(snake(x)))), on a tile of rows.
//
// The weights are each product's first operand and the rows its second. So a tap is only a shift
// of the tile's address, and 64 channels still keep the tensor cores busy. A block of threads does
// each phase in turn, and its neighbours on the processor multiply while it loads or stores.
//
// Macros: CHANNELS, ROWS (of a product), WEIGHT_STAGES, and the most rows by which the first
// convolution (MAX_SPAN) and the second (MAX_SPOILT) read beyond those of their product.

#include "common.cuh"
#include "residual_tile.cuh"

constexpr int RESIDENT_THREADS = 512;  // on a processor, which leaves each 128 registers

// A row of the table that `residual.py` writes.
struct Unit {
  const char* weights;  // [warpgroup, convolution, tap, slab, STAGE_BYTES]
  const float *first_alpha, *first_bias, *second_alpha, *second_bias;
  i64 taps, dilation, first_left, second_left;
};

// A warpgroup's weights, on their way through shared memory. Its first thread fetches them.
struct Weights {
  int group;
  const char *next, *end;
  Ring<WEIGHT_STAGES> ring;

  INLINE Weights(const Unit& unit, int group) : group(group) {
    int bytes = 2 * int(unit.taps) * SLABS * STAGE_BYTES;
    next = unit.weights + group * bytes, end = next + bytes;
    ring.barriers = address(shared) + BARRIERS_AT + group * ring.BYTES;
    if (threadIdx.x % GROUP == 0) ring.init(1, 1);
    UNROLL for (int stage = 0; stage < WEIGHT_STAGES; stage++) fetch(stage);
  }

  INLINE u32 at(int stage) const {
    return address(shared) + (group * WEIGHT_STAGES + stage) * STAGE_BYTES;
  }

  INLINE void fetch(int stage) {
    if (threadIdx.x % GROUP == 0 && next < end) {
      ring.full(stage).arrive_expecting(STAGE_BYTES);
      load_bytes(at(stage), next, STAGE_BYTES, ring.full(stage));
    }
    next += STAGE_BYTES;
  }

  // Each warp calls this when its products have read the stage.
  INLINE void release(int stage) {
    sync_threads(SLABS == 1 ? 0 : 1 + group, GROUP);  // a computed name reserves all barriers
    fetch(stage);
  }
};

// A warpgroup's channels of the tile's convolution. On return the tile may be overwritten.
INLINE void convolve(float (&y)[ROWS / 2], Weights& weights, int taps, int dilation) {
  int previous;
  _Pragma("unroll 1") for (int step = 0; step < taps * SLABS; step++) {
    int stage = weights.ring.next_full(), tap = step / SLABS, slab = step % SLABS;
    u64 a = describe(weights.at(stage));
    u64 b = describe(address(shared) + TILE_AT + slab * SLAB_BYTES + tap * dilation * LINE);
    begin_products();
    UNROLL for (int k = 0; k < SLAB / 16; k++) multiply(y, a + 2 * k, b + 2 * k, step || k);
    commit_products();
    await_products<1>();
    if (step) weights.release(previous);
    previous = stage;
  }
  await_products<0>();
  pin(y);
  weights.release(previous);
  if (SLABS > 1) __syncthreads();
}

// Snake of the first convolution's result, into the tile.
INLINE void store_middle(const float (&y)[ROWS / 2], const Unit& unit) {
  u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32, channel = 16 * warp + lane / 4;
  const Snake snake[] = {unit.second_alpha + channel, unit.second_alpha + channel + 8};
  const float bias[] = {__ldg(unit.first_bias + channel), __ldg(unit.first_bias + channel + 8)};
  u32 to = address(shared) + tile_offset(lane / 16 * 8 + lane % 8, 16 * warp + lane / 8 % 2 * 8);
  UNROLL for (int i = 0; i < ROWS / 16; i++) {
    u32 pairs[4];
    UNROLL for (int j = 0; j < 4; j++) {
      auto finish = [&](float sum) { return snake[j % 2](sum + bias[j % 2]); };
      pairs[j] = pack(finish(y[8 * i + 2 * j]), finish(y[8 * i + 2 * j + 1]));
    }
    store_transposed(to + 16 * i * LINE, pairs);
  }
}

// `count` rows of y + bias + x. The sums pass through shared memory, which frees their registers
// for loading all of x at once, and lets each warp write whole lines.
INLINE void store_rows(const float (&y)[ROWS / 2], const float* bias, const float* x, float* out,
                       int count) {
  // A cell is two rows of two channels: the weights' order makes a thread's channels neighbours.
  // Odd and even cells lie apart, and are padded, so that no two threads meet in a bank.
  auto cells = reinterpret_cast<float4 (*)[2][ACROSS + 1]>(shared);
  static_assert(ROWS / 2 * sizeof *cells <= BARRIERS_AT);
  u32 cell = threadIdx.x / 4, column = threadIdx.x % ACROSS, pair = threadIdx.x / ACROSS;
  UNROLL for (int i = 0; i < ROWS / 8; i++) {
    const float* sums = y + 4 * i;
    cells[4 * i + threadIdx.x % 4][cell % 2][cell / 2] = {sums[0], sums[1], sums[2], sums[3]};
  }
  __syncthreads();

  constexpr int PASSES = ROWS / 2 / DOWN;
  auto from = reinterpret_cast<const float4*>(x) + 2 * pair * ACROSS + column;
  auto to = reinterpret_cast<float4*>(out) + 2 * pair * ACROSS + column;
  auto is_kept = [&](int row) { return row < ROWS - MAX_SPOILT || 2 * pair + row < count; };
  float4 b = __ldg(reinterpret_cast<const float4*>(bias) + column), inputs[PASSES][2] = {};
  // Neither x nor the result is worth keeping in the cache.
  UNROLL for (int i = 0; i < PASSES; i++)
    UNROLL for (int j = 0, row = 2 * DOWN * i; j < 2; j++, row++)
      if (is_kept(row)) inputs[i][j] = __ldcs(from + row * ACROSS);
  UNROLL for (int i = 0; i < PASSES; i++) {
    float4 low = cells[pair + DOWN * i][0][column], high = cells[pair + DOWN * i][1][column];
    const float4 sums[] = {{low.x, low.z, high.x, high.z}, {low.y, low.w, high.y, high.w}};
    UNROLL for (int j = 0, row = 2 * DOWN * i; j < 2; j++, row++)
      if (is_kept(row)) __stcs(to + row * ACROSS, sums[j] + b + inputs[i][j]);
  }
}

// `out` is [num_units, num_rows, CHANNELS], and so is x unless the units share one input.
// The units take turns, so that those bound by memory run beside those bound by their products.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_THREADS / THREADS)
residual(const Unit* units, int num_units, const float* x, int is_shared, const bool* live,
         float* out, int num_rows, int kept_rows) {
  int which = num_units - 1 - blockIdx.x % num_units;  // the longest is listed last
  const Unit& unit = units[which];
  int taps = unit.taps, dilation = unit.dilation;
  // The last tile moves back to be whole, and writes some of its neighbour's numbers again.
  int out_row = min(int(blockIdx.x / num_units) * kept_rows, num_rows - kept_rows);
  int middle_row = out_row - unit.second_left, first_row = middle_row - unit.first_left;
  int end_row = first_row + ROWS + (taps - 1) * dilation;
  x += i64(is_shared ? 0 : which) * num_rows * CHANNELS;
  Weights weights(unit, SLABS == 1 ? 0 : warp_index() / 4);
  await_inputs();

  if (int first = max(0, first_row), end = min(num_rows, end_row); threadIdx.x == 0)
    prefetch_bytes(x + i64(first) * CHANNELS, (end - first) * CHANNELS * sizeof *x);
  u32 dead = find_dead(live, first_row, num_rows);
  load_rows(x, first_row, end_row, num_rows, unit.first_alpha);
  finish_tile(dead);

  float y[ROWS / 2];
  dead = find_dead(live, middle_row, num_rows);
  convolve(y, weights, taps, dilation);
  store_middle(y, unit);
  finish_tile(dead);
  convolve(y, weights, taps, 1);
  out += (i64(which) * num_rows + out_row) * CHANNELS;
  store_rows(y, unit.second_bias, x + i64(out_row) * CHANNELS, out, kept_rows);
}
