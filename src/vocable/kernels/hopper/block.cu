// Everything between two attentions of the estimator, for a width of 256.
//
// Two warpgroups each keep 64 rows in registers from the first product to the last, and one's GELU,
// norms and stores run under the other's products. A third streams all operands through one ring.
// The two blocks of a cluster share each tile of weights, since the L2 cache could not deliver them
// to every processor.

#include "common.cuh"

constexpr int WIDTH = 256, INNER = 512, HIDDEN = 1024, PROJECTED = 3 * INNER;
constexpr int ROWS = 64;    // of a warpgroup
constexpr int SLICE = 128;  // columns or depth taken at once, which is two stages of weights
constexpr int TILE_BYTES = ROWS * LINE, STAGE_BYTES = 4 * TILE_BYTES, STAGES = 5;
constexpr int OWN_BYTES = ROWS * WIDTH * 2;  // a warpgroup's normed rows, or its rows to store
constexpr int RING_AT = 2 * OWN_BYTES, BARRIERS_AT = RING_AT + STAGES * STAGE_BYTES;
static_assert(BARRIERS_AT + Ring<STAGES>::BYTES <= SHARED_BYTES);

// Rows are dealt to every block's first warpgroup before any second one, so few spread widely.
INLINE int first_row(int round, int group, int block) {
  return ((2 * round + group) * gridDim.x + block) * ROWS;
}

// As in `fused/functions.py`.
INLINE float gelu(float x) {
  float square = fminf(x * x, 49.0f), half = 0.5f * x;
  float erf = x * (0.79750788f + square * (0.03700565f - 0.00035151679f * square));
  asm("tanh.approx.f32 %0, %0;" : "+f"(erf));
  return half * erf + half;
}

// The thread that fills the ring.
struct Loader {
  Ring<STAGES> ring;
  u32 to;
  Barrier done;

  INLINE void next() {
    int stage = ring.next_free();
    to = address(shared) + RING_AT + stage * STAGE_BYTES, done = ring.full(stage);
    done.arrive_expecting(STAGE_BYTES);
  }

  // A slice of the columns of both warpgroups' rows.
  INLINE void rows(const TensorMap& map, int round, int first) {
    next();
    for (int i = 0; i < 4; i++) {
      int row = first_row(round, i / 2, blockIdx.x);
      load_tile(to + i * TILE_BYTES, map, row, first + i % 2 * 64, done);
    }
  }

  // A slice of the depth of a layer with WIDTH outputs.
  INLINE void narrowing(const TensorMap& map, int first) {
    for (int i = 0, rank = blockIdx.x % 2; i < 2; i++) {
      next();
      share_tile(to + rank * STAGE_BYTES / 2, map, rank * WIDTH / 2, first + 64 * i, done);
    }
  }

  // A slice of the outputs of a layer with WIDTH inputs.
  INLINE void widening(const TensorMap& map, int first) {
    for (int i = 0, rank = blockIdx.x % 2; i < 2; i++) {
      next();
      share_tile(to + rank * STAGE_BYTES / 2, map, first, 64 * (2 * i + rank), done);
    }
  }
};

// A warpgroup that reads the ring.
struct Worker {
  Ring<STAGES> ring;
  int group, warp, lane, row;

  INLINE u32 own() const { return address(shared) + group * OWN_BYTES; }
  INLINE u32 tiles(int stage) const { return address(shared) + RING_AT + stage * STAGE_BYTES; }
  INLINE u32 rows_in(int stage) const { return tiles(stage) + group * 2 * TILE_BYTES; }

  // This lane's address for the i-th 16 columns of tiles that lie side by side.
  INLINE u32 fragment(int i) const {
    return i / 4 * TILE_BYTES + swizzled(16 * warp + lane % 16, i % 4 * 2 + lane / 16);
  }

  INLINE void release(int stage) const {
    if (lane < 2) ring.free(stage).arrive_in(lane);
  }

  // One slice of a product. `step(i, weights)` starts the part that lies in its i-th stage.
  template <int N, class Step> INLINE void slice(float (&y)[N], Step step) {
    int stages[2];
    UNROLL for (int i = 0; i < 2; i++) {
      stages[i] = ring.next_full();
      begin_products();
      step(i, describe(tiles(stages[i])));
      commit_products();
    }
    await_products<1>();
    release(stages[0]);
    await_products<0>();
    release(stages[1]);
    pin(y);
  }

  template <int N> INLINE void add_bias(float (&y)[N], const float* bias) const {
    UNROLL for (int i = 0; i < N; i += 4) {
      float2 pair = __ldg(reinterpret_cast<const float2*>(bias) + i + lane % 4);
      UNROLL for (int j = 0; j < 4; j++) y[i + j] += j % 2 ? pair.y : pair.x;
    }
  }

  INLINE void read_rows(float (&y)[WIDTH / 2]) {
    UNROLL for (int first = 0; first < WIDTH / 2; first += SLICE / 2) {
      int stage = ring.next_full();
      UNROLL for (int i = 0; i < SLICE / 16; i++) {
        u32 pairs[4];
        load_fragment(pairs, rows_in(stage) + fragment(i));
        UNROLL for (int j = 0; j < 4; j++) {
          float2 pair = unpack(pairs[j]);
          y[first + 8 * i + 2 * j] = pair.x, y[first + 8 * i + 2 * j + 1] = pair.y;
        }
      }
      fence_shared();  // the copy engine overwrites what was just read
      __syncwarp();
      release(stage);
    }
  }

  // Each warp sends its own rows, through one half of its part of `own` after the other.
  INLINE void write_slice(const float* y, const TensorMap& map, int first) const {
    u32 from = own() + first / SLICE % 2 * 2 * TILE_BYTES;
    await_stores<1>();
    __syncwarp();
    UNROLL for (int i = 0; i < SLICE / 16; i++) {
      u32 pairs[4];
      UNROLL for (int j = 0; j < 4; j++) pairs[j] = pack(y[8 * i + 2 * j], y[8 * i + 2 * j + 1]);
      store_fragment(from + fragment(i), pairs);
    }
    fence_shared();
    __syncwarp();
    if (elected()) {
      UNROLL for (int i = 0; i < 2; i++)
        store_tile(from + i * TILE_BYTES + 16 * warp * LINE, map, row + 16 * warp, first + 64 * i);
      commit_stores();
    }
  }
};

// Layer norm without gain or shift. `take(i, pairs)` gets the i-th 16 columns.
template <class Take> INLINE void standardise(const float (&y)[WIDTH / 2], float eps, Take take) {
  float sums[4] = {}, squares[4] = {}, mean[2], scale[2];
  UNROLL for (int i = 0; i < WIDTH / 2; i++) sums[i % 4] += y[i];
  UNROLL for (int r = 0; r < 2; r++) mean[r] = row_sum(sums[2 * r] + sums[2 * r + 1]) / WIDTH;
  UNROLL for (int i = 0; i < WIDTH / 2; i++) {
    float centred = y[i] - mean[i / 2 % 2];
    squares[i % 4] += centred * centred;
  }
  UNROLL for (int r = 0; r < 2; r++)
    scale[r] = rsqrtf(row_sum(squares[2 * r] + squares[2 * r + 1]) / WIDTH + eps);
  UNROLL for (int i = 0; i < WIDTH / 16; i++) {
    u32 pairs[4];
    UNROLL for (int j = 0; j < 4; j++) {
      float gain = scale[j % 2], shift = -mean[j % 2] * gain;
      pairs[j] = pack(y[8 * i + 2 * j] * gain + shift, y[8 * i + 2 * j + 1] * gain + shift);
    }
    take(i, pairs);
  }
}

// To the k-th 16 of the depth, in a descriptor of tiles of so many bytes that lie side by side.
INLINE constexpr int depth(int k, int tile_bytes) { return k / 4 * (tile_bytes >> 4) + k % 4 * 2; }

INLINE void add_attended(Worker& w, float (&y)[WIDTH / 2]) {
  _Pragma("unroll 1") for (int first = 0; first < INNER; first += SLICE) {
    int stage = w.ring.next_full();
    u64 rows = describe(w.rows_in(stage));
    w.slice(y, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 4; k++)
        multiply(y, rows + depth(4 * i + k, TILE_BYTES), weights + 2 * k, true);
    });
    w.release(stage);
  }
}

INLINE void feed_forward(Worker& w, float (&y)[WIDTH / 2], const float* up_bias, float eps) {
  await_stores<0>();
  __syncwarp();
  standardise(y, eps, [&](int i, u32* pairs) { store_fragment(w.own() + w.fragment(i), pairs); });
  fence_shared();
  sync_threads(1 + w.group, GROUP);
  _Pragma("unroll 1") for (int first = 0; first < HIDDEN; first += SLICE) {
    float hidden[SLICE / 2];
    u64 normed = describe(w.own());
    w.slice(hidden, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 8; k++)
        multiply(hidden, normed + depth(8 * i + k, TILE_BYTES), weights + depth(k, SLICE * LINE), i || k);
    });
    w.add_bias(hidden, up_bias + first);
    u32 active[SLICE / 4];
    UNROLL for (int i = 0; i < SLICE / 4; i++) active[i] = pack(gelu(hidden[2 * i]), gelu(hidden[2 * i + 1]));
    pin(active);
    w.slice(y, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 4; k++) multiply(y, active + 4 * (4 * i + k), weights + 2 * k, true);
    });
  }
}

INLINE void project(
    Worker& w, const float (&y)[WIDTH / 2], const float* bias, const TensorMap& qkv, float eps) {
  u32 normed[WIDTH / 4];
  standardise(y, eps, [&](int i, u32* pairs) {
    UNROLL for (int j = 0; j < 4; j++) normed[4 * i + j] = pairs[j];
  });
  pin(normed);
  _Pragma("unroll 1") for (int first = 0; first < PROJECTED; first += SLICE) {
    float sums[SLICE / 2];
    w.slice(sums, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 8; k++)
        multiply(sums, normed + 4 * (8 * i + k), weights + depth(k, SLICE * LINE), i || k);
    });
    w.add_bias(sums, bias + first);
    w.write_slice(sums, qkv, first);
  }
}

// Without `out_bias` it only projects x, and without `qkv_bias` it stops at y.
extern "C" __global__ __cluster_dims__(2) __launch_bounds__(3 * GROUP, 1) void block(
    MAP x, MAP attended, MAP y_map, MAP qkv, MAP out, MAP up, MAP down, MAP projection,
    const float* out_bias, const float* up_bias, const float* down_bias, const float* qkv_bias,
    int num_rows, float eps) {
  Ring<STAGES> ring{address(shared) + BARRIERS_AT};
  if (threadIdx.x == 0) ring.init(1, 2 * 2 * GROUP / 32);  // the warps that read, in both blocks
  sync_cluster();
  int warp = warp_index(), group = warp / 4, first_of_pair = blockIdx.x & ~1;

  if (group == 2) {
    give_up_registers<40>();
    if (warp % 4 == 0 && elected()) {
      Loader load{ring};
      await_inputs();  // the others touch nothing until they have what this thread loads
      for (int round = 0; first_row(round, 0, first_of_pair) < num_rows; round++) {
        for (int first = 0; first < WIDTH; first += SLICE) load.rows(x, round, first);
        _Pragma("unroll 1") for (int first = 0; out_bias && first < INNER; first += SLICE)
          load.rows(attended, round, first), load.narrowing(out, first);
        _Pragma("unroll 1") for (int first = 0; out_bias && first < HIDDEN; first += SLICE)
          load.widening(up, first), load.narrowing(down, first);
        _Pragma("unroll 1") for (int first = 0; qkv_bias && first < PROJECTED; first += SLICE)
          load.widening(projection, first);
      }
    }
    sync_cluster();
  } else {
    take_registers<232>();
    Worker w{ring, group, warp % 4, int(threadIdx.x % 32)};
    for (int round = 0; first_row(round, 0, first_of_pair) < num_rows; round++) {
      w.row = first_row(round, group, blockIdx.x);
      if (w.row >= num_rows) {
        int depths = WIDTH + (out_bias ? 3 * INNER + 4 * HIDDEN : 0) + (qkv_bias ? 2 * PROJECTED : 0);
        for (int i = 0; i < depths / SLICE; i++) w.release(w.ring.next_full());
        continue;
      }
      float y[WIDTH / 2];
      w.read_rows(y);
      if (out_bias) {
        w.add_bias(y, out_bias);
        add_attended(w, y);
        feed_forward(w, y, up_bias, eps);
        w.add_bias(y, down_bias);
        UNROLL for (int first = 0; first < WIDTH; first += SLICE)
          w.write_slice(y + first / 2, y_map, first);
      }
      if (qkv_bias) project(w, y, qkv_bias, qkv, eps);
    }
    await_stores<0>();
    sync_cluster();  // the other block may still signal to this one
  }
}
