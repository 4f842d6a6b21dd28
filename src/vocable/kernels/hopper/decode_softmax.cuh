// A warp's attention over pages of keys and values, in a decoding step.
//
// Keys are the rows of its products and query heads the columns, so a lane has two heads.

constexpr int QUERIES = WIDTH / HEAD / KV_HEADS;  // heads that share the keys
constexpr int COLUMNS = 8;
constexpr int CELL = 2 * KV_HEADS * HEAD;
constexpr int HALF = PAGE / 2, ROUND = WARPS * PAGE;  // positions
constexpr int STAGED_CELL = 2 * HEAD + 8;  // one head's key and value, and padding
constexpr float SCORE_SCALE = 1.4426950408889634f / 8;  // log2(e) / sqrt(HEAD)
constexpr float LOWEST = -1e30f;                        // finite, so that differences are numbers
static_assert(QUERIES < COLUMNS && PAGE == 32);

struct AttentionMemory {
  u16 heads[QUERIES + 2][HEAD];  // the new token's queries, key and value
  float peaks[COLUMNS][WARPS], totals[COLUMNS][WARPS];
  float sums[WARPS][COLUMNS][HEAD + 4];  // padded against bank conflicts
  float log_totals[COLUMNS];
  u16 staged[WARPS][PAGE][STAGED_CELL];
};
static_assert(sizeof(AttentionMemory) <= SHARED_BYTES);

INLINE AttentionMemory& attention_memory() { return *(AttentionMemory*)shared; }

// Half a page, in the cache or in shared memory.
template <int STRIDE> struct Cells {
  static constexpr int VALUE = STRIDE == CELL ? CELL / 2 : HEAD;  // from a key to its value
  const u16* first;
  int count;  // up to the end of the sequence

  INLINE Cells from(int cell, int offset) const {
    return {first + cell * STRIDE + offset, count - cell};
  }

  // Later cells may hold anything, and even a weight of zero would keep a NaN.
  INLINE uint4 read(int cell, int offset) const {
    return cell < count ? *(const uint4*)(first + cell * STRIDE + offset) : uint4{};
  }
};

struct Queries {
  uint4 parts[2];

  INLINE void load() {
    UNROLL for (int i = 0; i < 2; i++)
      parts[i] = *(uint4*)&attention_memory().heads[quad()][32 * i + 8 * in_quad()];
  }
};

// Half a page, as the left operands of products.
struct Keys {
  u32 a[16];

  template <int STRIDE> INLINE void load(Cells<STRIDE> cells) {
    cells = cells.from(quad(), 8 * in_quad());
    UNROLL for (int i = 0; i < 4; i++) {
      uint4 x = cells.read(i % 2 * 8, i / 2 * 32);
      u32* to = a + i / 2 * 8 + i % 2;
      to[0] = x.x, to[2] = x.y, to[4] = x.z, to[6] = x.w;
    }
  }

  INLINE void score(float (&y)[4], const Queries& q) const {
    UNROLL for (int i = 0; i < 2; i++) {
      const u32* k = a + 8 * i;
      multiply_add(y, k[0], k[1], k[2], k[3], q.parts[i].x, q.parts[i].y);
      multiply_add(y, k[4], k[5], k[6], k[7], q.parts[i].z, q.parts[i].w);
    }
  }
};

// Likewise, but transposed: quad q has channels 8 q to 8 q + 7, two in each of four products.
struct Values {
  u32 a[16];

  template <int STRIDE> INLINE void load(Cells<STRIDE> cells) {
    cells = cells.from(2 * in_quad(), cells.VALUE + 8 * quad());
    UNROLL for (int i = 0; i < 2; i++) {
      uint4 x = cells.read(8 * i, 0), y = cells.read(8 * i + 1, 0);
      u32 even[] = {x.x, x.y, x.z, x.w}, odd[] = {y.x, y.y, y.z, y.w};
      UNROLL for (int j = 0; j < 4; j++) {
        a[4 * j + 2 * i] = __byte_perm(even[j], odd[j], 0x5410);
        a[4 * j + 2 * i + 1] = __byte_perm(even[j], odd[j], 0x7632);
      }
    }
  }
};

struct Page {
  Keys keys[2];
  Values values[2];
  int count;  // of the cells from its first to the sequence's end

  template <int STRIDE> INLINE void load(const u16* cells, int num_cells) {
    count = num_cells;
    UNROLL for (int i = 0; i < 2; i++) {
      Cells<STRIDE> half{cells + i * HALF * STRIDE, count - i * HALF};
      keys[i].load(half), values[i].load(half);
    }
    UNROLL for (int i = 0; i < 2; i++) pin(keys[i].a), pin(values[i].a);
  }
};

INLINE u32 transposed(u32 pair) {
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// A warp's running softmax.
struct Softmax {
  float peaks[2] = {LOWEST, LOWEST}, totals[2] = {}, sums[4][4] = {};

  // Turns one head's scores into weights.
  INLINE void weigh(float (&scores)[2][4], int head, int count) {
    float peak = peaks[head];
    UNROLL for (int i = 0; i < 4; i++) {
      float& score = scores[i / 2][i % 2 * 2 + head];
      score = 8 * i + quad() < count ? score * SCORE_SCALE : LOWEST;
      peak = fmaxf(peak, score);
    }
    UNROLL for (int d = 4; d < 32; d *= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, d));
    float fade = fast_exp2(peaks[head] - peak);
    peaks[head] = peak, totals[head] *= fade;
    UNROLL for (int i = 0; i < 4; i++) {
      float& score = scores[i / 2][i % 2 * 2 + head];
      totals[head] += score = fast_exp2(score - peak);
      sums[i][head] *= fade, sums[i][2 + head] *= fade;
    }
  }

  INLINE void add(const Page& page, const Queries& queries) {
    float scores[2][4] = {};
    UNROLL for (int i = 0; i < 2; i++) page.keys[i].score(scores[i], queries);
    UNROLL for (int head = 0; head < 2; head++) weigh(scores, head, page.count);
    UNROLL for (int i = 0; i < 2; i++) {
      const float* w = scores[i];
      u32 b0 = transposed(pack(w[0], w[1])), b1 = transposed(pack(w[2], w[3]));
      UNROLL for (int j = 0; j < 4; j++) {
        const u32* v = page.values[i].a + 4 * j;
        multiply_add(sums[j], v[0], v[1], v[2], v[3], b0, b1);
      }
    }
  }

  INLINE void store(int warp) {
    AttentionMemory& memory = attention_memory();
    UNROLL for (int i = 0; i < 2; i++) {
      int head = 2 * in_quad() + i;
      UNROLL for (int d = 4; d < 32; d *= 2) totals[i] += __shfl_xor_sync(~0u, totals[i], d);
      if (quad() == 0) memory.peaks[head][warp] = peaks[i], memory.totals[head][warp] = totals[i];
      float4* to = (float4*)&memory.sums[warp][head][8 * quad()];
      UNROLL for (int j = 0; j < 4; j += 2)
        to[j / 2] = {sums[j][i], sums[j][2 + i], sums[j + 1][i], sums[j + 1][2 + i]};
    }
  }
};
