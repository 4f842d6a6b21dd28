// The tile of rows that the vocoder's residual kernel keeps in shared memory, and Snake.

constexpr int SLAB = 64;  // the channels in a swizzled line, and a warpgroup's outputs
constexpr int SLABS = CHANNELS / SLAB, THREADS = SLABS * GROUP;
constexpr int TILE_ROWS = ROWS + MAX_SPAN, SLAB_BYTES = TILE_ROWS * LINE;
constexpr int STAGE_BYTES = SLAB * LINE;  // a warpgroup's weights for one tap and slab of inputs

// Shared memory holds each warpgroup's stages, then the tile, then the stages' barriers.
constexpr int TILE_AT = SLABS * WEIGHT_STAGES * STAGE_BYTES;
constexpr int BARRIERS_AT = TILE_AT + SLABS * SLAB_BYTES;

// To and from device memory, a thread moves four channels of every DOWN-th row.
constexpr int ACROSS = CHANNELS / 4, DOWN = THREADS / ACROSS;
constexpr int BATCH = 8;  // such loads that are made together

INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

INLINE void prefetch_bytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

// As `store_fragment`, with each 8 x 8 quarter transposed.
INLINE void store_transposed(u32 to, const u32* x) {
  asm volatile("stmatrix.sync.aligned.x4.trans.m8n8.shared.b16 [%0], {%1, %2, %3, %4};"
               ::"r"(to), "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]) : "memory");
}

// One channel's Snake. It rounds as `fused.functions.snake` does, so that either may serve a call.
struct Snake {
  float alpha, inverse;

  INLINE Snake(const float* at) : alpha(__ldg(at)) {
    asm("div.full.f32 %0, 1.0, %1;" : "=f"(inverse) : "f"(alpha + 1e-9f));
  }

  INLINE float operator()(float x) const {
    float angle = x * alpha, sine = fabsf(angle) < 0.01f ? angle : __sinf(angle);
    return fmaf(sine * sine, inverse, x);
  }
};

// The tile is [SLABS, TILE_ROWS, LINE].
INLINE u32 tile_offset(u32 row, u32 channel) {
  u32 slab = channel / SLAB, piece = channel % SLAB / 8;
  return TILE_AT + slab * SLAB_BYTES + swizzled(row, piece) + channel % 8 * 2;
}

// Snake of x's rows from `first` up to `end`, into the tile. Rows that x lacks are left undefined.
INLINE void load_rows(const float* x, int first, int end, int num_rows, const float* alpha) {
  constexpr int STEP = BATCH * DOWN;
  int channel = threadIdx.x % ACROSS * 4, row = threadIdx.x / ACROSS, count = end - first;
  const Snake snake[] = {alpha + channel, alpha + channel + 1, alpha + channel + 2,
                         alpha + channel + 3};
  auto from = reinterpret_cast<const float4*>(x + i64(first + row) * CHANNELS + channel);
  auto to = reinterpret_cast<uint2*>(shared + tile_offset(row, channel));

  auto fetch = [&](float4 (&batch)[BATCH], int start) {
    UNROLL for (int i = 0, at = start; i < BATCH; i++, at += DOWN)
      if (u32(first + row + at) < min(end, num_rows)) batch[i] = from[at * ACROSS];
  };
  auto store = [&](float4 (&batch)[BATCH], int start) {
    UNROLL for (int i = 0, at = start; i < BATCH; i++, at += DOWN) {
      auto [a, b, c, d] = batch[i];
      uint2 y = {pack(snake[0](a), snake[1](b)), pack(snake[2](c), snake[3](d))};
      if (at < TILE_ROWS) to[at * LINE / sizeof y] = y;
    }
  };
  float4 even[BATCH] = {}, odd[BATCH] = {};  // one is on its way while the other is stored
  fetch(even, 0);
  _Pragma("unroll 1") for (int start = 0; start < count; start += 2 * STEP) {
    fetch(odd, start + STEP);
    store(even, start);
    fetch(even, start + 2 * STEP);
    if (start + STEP < count) store(odd, start + STEP);
  }
}

// As bits, which of the tile's rows this thread must clear. Every THREADS-th is its to check.
INLINE u32 find_dead(const bool* live, int first, int num_rows) {
  u32 dead = 0;
  UNROLL for (int i = 0; i * THREADS < TILE_ROWS; i++) {
    int row = i * THREADS + threadIdx.x;
    bool is_live = u32(first + row) < num_rows && live[first + row];
    dead |= (row < TILE_ROWS && !is_live) << i;
  }
  return dead;
}

// Clears the dead rows, and hands the tile to the tensor cores.
INLINE void finish_tile(u32 dead) {
  __syncthreads();
  for (int row = threadIdx.x; dead; dead >>= 1, row += THREADS)
    if (dead & 1)
      for (int channel = 0; channel < CHANNELS; channel += 8)
        *reinterpret_cast<uint4*>(shared + tile_offset(row, channel)) = {};
  fence_shared();
  __syncthreads();
}
