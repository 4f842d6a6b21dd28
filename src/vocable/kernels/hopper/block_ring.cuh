// How `block.cu` moves its operands: through one ring in shared memory, in the order of their use.
//
// The two blocks of a cluster share each tile of weights, since the L2 cache could not deliver them
// to every processor.

#include "common.cuh"

constexpr int WIDTH = 256;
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

  // A slice of the columns of both warpgroups' rows, or of those `shift` further on.
  INLINE void rows(const TensorMap& map, int round, int first, int shift = 0) {
    next();
    for (int i = 0; i < 4; i++) {
      int row = first_row(round, i / 2, blockIdx.x) + shift;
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

  // A vector's values at the columns of y[i] and y[i + 1].
  INLINE float2 columns(const float* vector, int i) const {
    return __ldg(reinterpret_cast<const float2*>(vector) + i / 4 * 4 + lane % 4);
  }

  template <int N> INLINE void add_bias(float (&y)[N], const float* bias) const {
    UNROLL for (int i = 0; i < N; i += 4) {
      float2 pair = columns(bias, i);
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
