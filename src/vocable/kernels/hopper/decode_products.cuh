// The blocks of a decoding step that multiply. Tiles of 16 outputs are dealt to them in turn.
//
// Loaders fill a ring with tiles, running ahead across products and layers. Multipliers each take
// a slice of a tile's depth, and leave their sums in place of the weights that they have read.
// Finishers add those up in a fixed order, publish the results and free the stage.

constexpr int TILE = 16;
constexpr int PRODUCT_BLOCKS = WIDTH / TILE;  // so each keeps its columns of the residual stream
constexpr int RING = 8;                       // stages, each a tile that is WIDTH deep
constexpr int IN_FLIGHT = 2;                  // stages; any more, and polls queue behind them
constexpr int DOWN_STAGES = (HIDDEN + WIDTH - 1) / WIDTH;
constexpr int PART = 32, PARTS = 4, SLICE = PARTS * PART;  // a quad reads a part at a time
constexpr int LOADERS = 4, MULTIPLIERS = WIDTH / SLICE, FINISHERS = 4;
static_assert(LOADERS + MULTIPLIERS + FINISHERS <= WARPS && HIDDEN % SLICE == 0);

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

// One thread, which loads some rows of every tile.
struct Loader {
  Ring<RING> weights, landed;
  int rank, num_issued = 0;

  template <int OUTPUTS, int DEPTH> INLINE void load(Dense dense) {
    constexpr int ROWS = TILE / LOADERS, AT_ONCE = DEPTH == WIDTH ? ROWS : 1;
    ROLLED for (int output = blockIdx.x * TILE; output < OUTPUTS; output += WIDTH) {
      ROLLED for (int done = 0; done < DEPTH; done += WIDTH) {
        int index = weights.next_free(), row_bytes = 2 * min(WIDTH, DEPTH - done);
        Stage& stage = product_memory().stages[index];
        Barrier full = weights.full(index);
        fence_shared();
        if (++num_issued > IN_FLIGHT) landed.next_full();
        full.arrive_expecting(ROWS * row_bytes + (rank ? 0 : sizeof(stage.bias)));
        const u16* from = dense.weight + (output + rank * ROWS) * DEPTH + done;
        UNROLL for (int i = 0; i < ROWS; i += AT_ONCE)
          stream_bytes(stage.row(rank * ROWS) + i * WIDTH, from + i * DEPTH, AT_ONCE * row_bytes, full);
        if (!rank) stream_bytes(stage.bias, dense.bias + output, sizeof(stage.bias), full);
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
  uint4 parts[PARTS];

  INLINE void request(const u16* from, bool is_wanted) {
    UNROLL for (int i = 0; i < PARTS; i++) parts[i] = is_wanted ? poll_words(from + i * PART) : uint4{};
  }

  INLINE bool lacks_any() const {
    u32 most = 0;
    UNROLL for (uint4 x : parts) most = max(most, max(max(x.x, x.y), max(x.z, x.w)));
    return most == MISSING;
  }

  INLINE void retry(const u16* from) {
    if (lacks_any()) request(from, true);
  }
};

// A lane's share of a stage.
struct Weights {
  uint4 parts[PARTS][2];

  INLINE void read(int index, int column) {
    const u16* own = product_memory().stages[index].row(quad_output()) + column;
    UNROLL for (int i = 0; i < 2 * PARTS; i++)
      parts[i / 2][i % 2] = *(const uint4*)(own + i / 2 * PART + i % 2 * WIDTH);
  }

  // Into two sums, so that a product need not wait for the one before.
  INLINE void multiply(float (&y)[2][4], const Slice& x) const {
    UNROLL for (int i = 0; i < PARTS; i++) {
      uint4 a = parts[i][0], next = parts[i][1], b = x.parts[i];
      multiply_add(y[0], a.x, next.x, a.y, next.y, b.x, b.y);
      multiply_add(y[1], a.z, next.z, a.w, next.w, b.z, b.w);
    }
  }
};

struct Multiplier {
  Ring<RING> weights, sums;
  int warp;
  bool has_row;  // quad q has row q of the batch

  INLINE int column() const { return warp * SLICE + in_quad() * 8; }

  INLINE Slice receive(const u16* row, bool is_ready) const {
    Slice x;
    int polls = 0;
    do x.request(row + column(), has_row), count_poll(polls);
    while (!is_ready && __any_sync(~0u, x.lacks_any()));
    return x;
  }

  // The rows' sums of squares are the diagonal of their product with themselves.
  INLINE void measure(const Slice& x) const {
    float y[4] = {}, z[4] = {};
    UNROLL for (uint4 p : x.parts) {
      multiply_add(y, p.x, 0, p.y, 0, p.x, p.y);
      multiply_add(z, p.z, 0, p.w, 0, p.z, p.w);
    }
    float sum = quad() % 2 ? y[1] + z[1] : y[0] + z[0];
    if (in_quad() == quad() / 2) product_memory().squares[warp][quad()] = sum;
  }

  INLINE void leave_sums(int index, const float (&y)[2][4]) const {
    product_memory().stages[index].sums(warp) =
        {y[0][0] + y[1][0], y[0][1] + y[1][1], y[0][2] + y[1][2], y[0][3] + y[1][3]};
  }

  INLINE void pass_on(int index) const {
    __syncwarp();
    if (lane() == 0) sums.full(index).arrive();
  }

  // The first tile is in registers before the activations come.
  template <int OUTPUTS, bool NORMED> INLINE void multiply_wide(const u16* row, bool is_ready = false) {
    Weights tile;
    int index = weights.next_full();
    tile.read(index, column());
    Slice x = receive(row, is_ready);
    if (NORMED) measure(x);
    ROLLED for (int output = blockIdx.x * TILE;;) {
      float y[2][4] = {};
      tile.multiply(y, x);
      leave_sums(index, y), pass_on(index);
      if (OUTPUTS == WIDTH || (output += WIDTH) >= OUTPUTS) return;
      tile.read(index = weights.next_full(), column());
    }
  }

  // The next stages' activations are asked for too, so that their trips overlap.
  INLINE void multiply_deep(const u16* row) {
    constexpr int AHEAD = 2;
    Slice x[DOWN_STAGES];
    float y[2][4] = {};
    auto own = [&](int i) { return row + i * WIDTH + column(); };
    auto has_depth = [&](int i) { return i < HIDDEN / WIDTH || warp * SLICE < HIDDEN % WIDTH; };
    UNROLL for (int i = 0; i < AHEAD; i++) x[i].request(own(i), has_row);
    UNROLL for (int i = 0; i < DOWN_STAGES; i++) {
      int last = min(i + AHEAD, DOWN_STAGES - 1);
      if (last == i + AHEAD) x[last].request(own(last), has_row && has_depth(last));
      for (int polls = 0; __any_sync(~0u, x[i].lacks_any()); count_poll(polls))
        UNROLL for (int j = i; j <= last; j++) x[j].retry(own(j));
      Weights tile;
      int index = weights.next_full();
      if (has_depth(i)) tile.read(index, column()), tile.multiply(y, x[i]);
      if (i == DOWN_STAGES - 1) leave_sums(index, y);
      pass_on(index);
    }
  }

  INLINE void run(const Step& step) {
    for (int i = 0; i < step.num_layers; i++) {
      const Exchange& exchange = step.exchange(i, quad());
      multiply_wide<QKV, true>(step.input(i, quad()), i == 0);
      multiply_wide<WIDTH, false>(exchange.attended);
      multiply_wide<2 * HIDDEN, true>(exchange.middle);
      multiply_deep(exchange.hidden);
    }
  }
};

// Finishers take a product's tiles in turn, so the first has every tile of the residual stream.
// A lane has two neighbouring outputs of two rows of the batch.
struct Finisher {
  Ring<RING> weights, sums;
  int rank;
  float2 residual[2];

  INLINE int row(int i) const { return 2 * in_quad() + i; }

  INLINE void release(int index) const {
    __syncwarp();
    if (lane() == 0) weights.free(index).arrive();
  }

  // The norm is linear but for its scale, so it follows the product.
  INLINE float2 find_scales(float eps) const {
    float2 total = {};
    UNROLL for (auto& squares : product_memory().squares) {
      float2 part = *(float2*)&squares[row(0)];
      total.x += part.x, total.y += part.y;
    }
    return {rsqrtf(total.x * (1.f / WIDTH) + eps), rsqrtf(total.y * (1.f / WIDTH) + eps)};
  }

  template <bool NORMED> INLINE void add_up(Stage& stage, float eps, float2 (&results)[2]) const {
    float2 scales = NORMED ? find_scales(eps) : float2{1, 1};
    float2 bias = *(float2*)&stage.bias[quad_output()];
    float4 y = stage.sums(0);
    UNROLL for (int warp = 1; warp < MULTIPLIERS; warp++) {
      float4 part = stage.sums(warp);
      y.x += part.x, y.y += part.y, y.z += part.z, y.w += part.w;
    }
    results[0] = {y.x * scales.x + bias.x, y.z * scales.x + bias.y};
    results[1] = {y.y * scales.y + bias.x, y.w * scales.y + bias.y};
  }

  // Calls `finish(output, the two rows' results)` for each of this warp's tiles.
  template <int OUTPUTS, bool NORMED, class Finish> INLINE void collect(float eps, Finish finish) {
    ROLLED for (u32 output = blockIdx.x * TILE, turn = 0; output < OUTPUTS; output += WIDTH) {
      int index = sums.next_full();
      if (turn++ % FINISHERS == rank) {
        float2 results[2];
        add_up<NORMED>(product_memory().stages[index], eps, results);
        finish(output + quad_output(), results);
      }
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
  if (threadIdx.x == 0) weights.init(LOADERS, FINISHERS), sums.init(MULTIPLIERS, 1);
  __syncthreads();
  int warp = warp_index(), finisher = warp - MULTIPLIERS, loader = finisher - FINISHERS;
  if (finisher < 0) Multiplier{weights, sums, warp, quad() < step.num_rows}.run(step);
  else if (loader < 0) Finisher{weights, sums, finisher}.run(step);
  else if (loader < LOADERS && elected()) Loader{weights, weights, loader}.run(step);
}
