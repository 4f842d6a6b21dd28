// The blocks of a decoding step that multiply. Tiles of 16 outputs are dealt to them in turn.
//
// One warp loads tiles into a ring, running ahead across products and layers. The multipliers
// each take 64 of a tile's depth, and leave their sums in place of the weights that they have read.
// One warp adds those up in a fixed order, publishes the results and frees the stage.

constexpr int TILE = 16;
constexpr int RING = 8;  // stages
constexpr int PRODUCT_BLOCKS = WIDTH / TILE;  // so each keeps its columns of the residual stream
constexpr int SLICE = 64;                     // of the depth, for each multiplier
constexpr int MULTIPLIERS = WIDTH / SLICE;
constexpr int DOWN_STAGES = (HIDDEN + WIDTH - 1) / WIDTH;  // a stage is WIDTH deep
static_assert(WARPS == MULTIPLIERS + 2 && HIDDEN % SLICE == 0);

// The biases lie between the halves of a tile, which puts those in different banks.
struct Stage {
  u16 first[TILE / 2][WIDTH];
  float bias[TILE];
  u16 second[TILE / 2][WIDTH];

  INLINE u16* row(int i) { return first[i] + i / (TILE / 2) * (sizeof(bias) / sizeof(u16)); }
  INLINE float4& sums(int warp) { return ((float4*)&first[lane() / 8][warp * SLICE])[lane() % 8]; }
};

struct ProductMemory {
  Stage stages[RING];
  float squares[MULTIPLIERS][MAX_ROWS];
  u64 weight_barriers[2 * RING], sum_barriers[2 * RING];
};
static_assert(sizeof(ProductMemory) <= SHARED_BYTES);

INLINE ProductMemory& product_memory() { return *(ProductMemory*)shared; }

// A quad has this output of a tile and the next. Neighbouring quads read different halves.
INLINE int quad_output() { return quad() % 2 * (TILE / 2) + quad() / 2 * 2; }

// The weights pass once, so they should not push anything else out of the L2 cache.
INLINE void stream_bytes(void* to, const void* from, int bytes, Barrier done) {
  asm volatile("{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], policy;}"
               ::"r"(address(to)), "l"(from), "r"(bytes), "r"(done.at) : "memory");
}

struct Loader {
  Ring<RING> weights;

  template <int OUTPUTS, int DEPTH> INLINE void load(Dense dense) {
    constexpr int ROWS = DEPTH == WIDTH ? TILE / 2 : 1;  // that one copy can take
    ROLLED for (int output = blockIdx.x * TILE; output < OUTPUTS; output += WIDTH) {
      ROLLED for (int done = 0; done < DEPTH; done += WIDTH) {
        int index = weights.next_free(), row_bytes = 2 * min(WIDTH, DEPTH - done);
        Stage& stage = product_memory().stages[index];
        Barrier full = weights.full(index);
        fence_shared();
        full.arrive_expecting(TILE * row_bytes + sizeof(stage.bias));
        stream_bytes(stage.bias, dense.bias + output, sizeof(stage.bias), full);
        const u16* tile = dense.weight + output * DEPTH + done;
        UNROLL for (int i = 0; i < TILE; i += ROWS)
          stream_bytes(stage.row(i), tile + i * DEPTH, ROWS * row_bytes, full);
      }
    }
  }

  INLINE void run(const Step& step) {
    for (int i = 0; i < step.num_layers; i++) {
      Layer layer = step.layers[i];
      load<QKV, WIDTH>(layer.qkv);
      load<WIDTH, WIDTH>(layer.out);
      load<2 * HIDDEN, WIDTH>(layer.gate_up);
      load<WIDTH, HIDDEN>(layer.down);
    }
  }
};

// A lane's share of one row of activations, for one stage.
struct Slice {
  uint4 parts[2];

  INLINE void clear(bool wanted) { parts[0] = parts[1] = {wanted ? MISSING : 0, 0, 0, 0}; }
  INLINE bool lacks_any() const { return is_missing(parts[0]) | is_missing(parts[1]); }

  INLINE void poll(const u16* from) {
    if (lacks_any()) parts[0] = poll_words(from), parts[1] = poll_words(from + SLICE / 2);
  }
};

struct Multiplier {
  Ring<RING> weights, sums;
  int warp;
  bool has_row;  // quad q has row q of the batch

  INLINE int column() const { return warp * SLICE + in_quad() * 8; }

  INLINE Slice receive(const u16* row, bool is_ready = false) const {
    Slice x;
    x.clear(has_row);
    int polls = 0;
    do x.poll(row + column()), count_poll(polls);
    while (!is_ready && __any_sync(~0u, x.lacks_any()));
    return x;
  }

  // The rows' sums of squares are the diagonal of their product with themselves.
  INLINE void measure(const Slice& x) const {
    float y[4] = {};
    UNROLL for (uint4 p : x.parts) {
      multiply_add(y, p.x, 0, p.y, 0, p.x, p.y);
      multiply_add(y, p.z, 0, p.w, 0, p.z, p.w);
    }
    if (in_quad() == quad() / 2) product_memory().squares[warp][quad()] = quad() % 2 ? y[1] : y[0];
  }

  INLINE void multiply_stage(float (&y)[4], const Slice& x, bool has_depth, bool is_last) {
    int index = weights.next_full();
    Stage& stage = product_memory().stages[index];
    const u16* own = stage.row(quad_output()) + column();
    if (has_depth) {
      UNROLL for (int i = 0; i < 2; i++) {
        const u16* part = own + i * SLICE / 2;
        uint4 a = *(const uint4*)part, next = *(const uint4*)(part + WIDTH), b = x.parts[i];
        multiply_add(y, a.x, next.x, a.y, next.y, b.x, b.y);
        multiply_add(y, a.z, next.z, a.w, next.w, b.z, b.w);
      }
    }
    if (is_last) stage.sums(warp) = {y[0], y[1], y[2], y[3]};
    __syncwarp();
    if (lane() == 0) sums.full(index).arrive();
  }

  template <int OUTPUTS, bool NORMED> INLINE void multiply_wide(const Slice& x) {
    if (NORMED) measure(x);
    ROLLED for (int output = blockIdx.x * TILE; output < OUTPUTS; output += WIDTH) {
      float y[4] = {};
      multiply_stage(y, x, true, true);
    }
  }

  // The later stages' activations are asked for too, so that their trips overlap.
  INLINE void multiply_deep(const u16* row) {
    Slice x[DOWN_STAGES];
    auto has_depth = [&](int i) { return (i + 1) * WIDTH <= HIDDEN || i * WIDTH + warp * SLICE < HIDDEN; };
    UNROLL for (int i = 0; i < DOWN_STAGES; i++) x[i].clear(has_row && has_depth(i));
    float y[4] = {};
    int polls = 0;
    UNROLL for (int i = 0; i < DOWN_STAGES; i++) {
      for (; __any_sync(~0u, x[i].lacks_any()); count_poll(polls))
        UNROLL for (int j = i; j < DOWN_STAGES; j++) x[j].poll(row + j * WIDTH + column());
      multiply_stage(y, x[i], has_depth(i), i == DOWN_STAGES - 1);
    }
  }

  INLINE void run(const Step& step) {
    for (int i = 0; i < step.num_layers; i++) {
      const Exchange& exchange = step.exchange(i, quad());
      multiply_wide<QKV, true>(receive(step.input(i, quad()), i == 0));
      multiply_wide<WIDTH, false>(receive(exchange.attended));
      multiply_wide<2 * HIDDEN, true>(receive(exchange.middle));
      multiply_deep(exchange.hidden);
    }
  }
};

// A lane has two neighbouring outputs of two rows of the batch.
struct Finisher {
  Ring<RING> weights, sums;
  float2 scales, residual[2];

  INLINE int row(int i) const { return 2 * in_quad() + i; }

  INLINE void release(int index) const {
    __syncwarp();
    if (lane() == 0) weights.free(index).arrive();
  }

  // The norm is linear but for its scale, so it follows the product.
  INLINE void find_scales(float eps) {
    float2 total = {};
    UNROLL for (auto& squares : product_memory().squares) {
      float2 part = *(float2*)&squares[row(0)];
      total.x += part.x, total.y += part.y;
    }
    scales = {rsqrtf(total.x * (1.f / WIDTH) + eps), rsqrtf(total.y * (1.f / WIDTH) + eps)};
  }

  // Calls `finish(output, results of the first row, of the second)` for each tile.
  template <int OUTPUTS, bool NORMED, class Finish> INLINE void collect(float eps, Finish finish) {
    if (!NORMED) scales = {1, 1};
    ROLLED for (int output = blockIdx.x * TILE; output < OUTPUTS; output += WIDTH) {
      int index = sums.next_full();
      Stage& stage = product_memory().stages[index];
      if (NORMED && output < WIDTH) find_scales(eps);
      float2 bias = *(float2*)&stage.bias[quad_output()];
      float4 y = stage.sums(0);
      UNROLL for (int warp = 1; warp < MULTIPLIERS; warp++) {
        float4 part = stage.sums(warp);
        y.x += part.x, y.y += part.y, y.z += part.z, y.w += part.w;
      }
      float2 results[2] = {{y.x * scales.x + bias.x, y.z * scales.x + bias.y},
                           {y.y * scales.y + bias.x, y.w * scales.y + bias.y}};
      finish(output + quad_output(), results);
      release(index);
    }
  }

  INLINE void project(const Step& step, int layer) {
    collect<QKV, true>(step.eps, [&](int output, float2 (&y)[2]) {
      UNROLL for (int i = 0; i < 2; i++) {
        if (row(i) >= step.num_rows) continue;
        float* to = step.exchange(layer, row(i)).qkv + output;
        publish(to, __float_as_uint(y[i].x)), publish(to + 1, __float_as_uint(y[i].y));
      }
    });
  }

  // `place(row)` is where that row of the residual stream goes.
  template <class Place> INLINE void add_residual(const Step& step, Place place) {
    collect<WIDTH, false>(0, [&](int output, float2 (&y)[2]) {
      UNROLL for (int i = 0; i < 2; i++) {
        u32 pair = pack(y[i].x + residual[i].x, y[i].y + residual[i].y);
        if (row(i) < step.num_rows) publish(place(row(i)) + output, pair);
        residual[i] = unpack(pair);
      }
    });
  }

  // A gate and its value make half a word, so two quads swap rows to publish whole ones.
  INLINE void gate(const Step& step, int layer) {
    int side = quad() / 2 % 2;
    collect<2 * HIDDEN, true>(step.eps, [&](int output, float2 (&y)[2]) {
      auto swiglu = [](float2 z) { return __fdividef(z.x, 1 + __expf(-z.x)) * z.y; };
      float first = swiglu(y[0]), second = swiglu(y[1]);
      float other = __shfl_xor_sync(~0u, side ? first : second, 8);
      u32 pair = side ? pack(other, second) : pack(first, other);
      if (row(side) < step.num_rows)
        publish(step.exchange(layer, row(side)).hidden + output / 2 - side, pair);
    });
  }

  INLINE void run(const Step& step) {
    UNROLL for (int i = 0; i < 2; i++) {
      const u16* x = step.input(0, min(row(i), step.num_rows - 1));
      residual[i] = unpack(*(const u32*)(x + blockIdx.x * TILE + quad_output()));
    }
    for (int i = 0; i < step.num_layers; i++) {
      project(step, i);
      add_residual(step, [&](int row) { return step.exchange(i, row).middle; });
      gate(step, i);
      ROLLED for (int stage = 1; stage < DOWN_STAGES; stage++) release(sums.next_full());
      add_residual(step, [&](int row) { return step.output(i, row); });
    }
  }
};

INLINE void run_products(const Step& step) {
  Ring<RING> weights{address(product_memory().weight_barriers)};
  Ring<RING> sums{address(product_memory().sum_barriers)};
  if (threadIdx.x == 0) weights.init(1, 1), sums.init(MULTIPLIERS, 1);
  __syncthreads();
  int warp = warp_index();
  if (warp < MULTIPLIERS) Multiplier{weights, sums, warp, quad() < step.num_rows}.run(step);
  else if (warp == MULTIPLIERS) Finisher{weights, sums}.run(step);
  else if (lane() == 0) Loader{weights}.run(step);
}
