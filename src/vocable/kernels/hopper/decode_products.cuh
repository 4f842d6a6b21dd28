// The multipliers and finishers of a decoding step, which empty the ring of decode_ring.cuh.

// A lane's share of one row of activations, for one stage.
struct Slice {
  uint4 parts[PARTS];

  INLINE void request(const u16* from, bool is_wanted) {
    UNROLL for (int i = 0; i < PARTS; i++)
      parts[i] = is_wanted ? poll_words(from + i * PART) : uint4{};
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
  template <int OUTPUTS, bool NORMED>
  INLINE void multiply_wide(const u16* row, bool is_ready = false) {
    Weights tile;
    int index = weights.next_full();
    tile.read(index, column());
    Slice x = receive(row, is_ready);
    if (NORMED) measure(x);
    NO_UNROLL for (int output = blockIdx.x * TILE;;) {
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
    NO_UNROLL for (u32 output = blockIdx.x * TILE, turn = 0; output < OUTPUTS; output += WIDTH) {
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
      NO_UNROLL for (int stage = 1; stage < DOWN_STAGES; stage++) release(sums.next_full());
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
