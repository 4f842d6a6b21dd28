// The ring of weights in each block of a decoding step that multiplies. Tiles of 16 outputs are
// dealt to those blocks in turn.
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
    NO_UNROLL for (int output = blockIdx.x * TILE; output < OUTPUTS; output += WIDTH) {
      NO_UNROLL for (int done = 0; done < DEPTH; done += WIDTH) {
        int index = weights.next_free(), row_bytes = 2 * min(WIDTH, DEPTH - done);
        Stage& stage = product_memory().stages[index];
        Barrier full = weights.full(index);
        fence_shared();
        if (++num_issued > IN_FLIGHT) landed.next_full();
        full.arrive_expecting(ROWS * row_bytes + (rank ? 0 : sizeof(stage.bias)));
        const u16* from = dense.weight + (output + rank * ROWS) * DEPTH + done;
        u16* to = stage.row(rank * ROWS);
        UNROLL for (int i = 0; i < ROWS; i += AT_ONCE)
          stream_bytes(to + i * WIDTH, from + i * DEPTH, AT_ONCE * row_bytes, full);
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
