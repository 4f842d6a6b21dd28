// The blocks of a decoding step that attend, each for one row and one head of keys.
//
// Pages are dealt to the warps in turn. Before the queries come, a warp has its first in registers
// and its second in shared memory. Keys are the rows of its products and query heads the columns,
// so a lane has two heads.

constexpr int QUERIES = WIDTH / HEAD / KV_HEADS;  // heads that share the keys
constexpr int COLUMNS = 8;
constexpr int CELL = 2 * KV_HEADS * HEAD;
constexpr int ROUND = WARPS * PAGE;  // positions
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

struct Sequence {
  int row, kv_head, position;
  const i64* pages;
  u16* cache;  // from this head's keys on
  int num_cells;

  INLINE u16* page(int layer, int first) const {
    return cache + (i64(layer) * num_cells + pages[first / PAGE] * PAGE) * CELL;
  }
};

struct Watch {
  const i64* heads;  // in each layer, the watched queries' bits and their channel; or null
  float* trace;      // [channels, text_tokens]
  int text_tokens, first, length;
};

// Half a page, in the cache or in shared memory.
template <int STRIDE> struct Cells {
  static constexpr int VALUE = STRIDE == CELL ? CELL / 2 : HEAD;  // from a key to its value
  const u16* first;
  int count;  // up to the end of the sequence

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
    UNROLL for (int i = 0; i < 4; i++) {
      uint4 x = cells.read(quad() + i % 2 * 8, i / 2 * 32 + 8 * in_quad());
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
    UNROLL for (int i = 0; i < 2; i++) {
      int cell = 8 * i + 2 * in_quad(), offset = cells.VALUE + 8 * quad();
      uint4 x = cells.read(cell, offset), y = cells.read(cell + 1, offset);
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
      Cells<STRIDE> half{cells + 16 * i * STRIDE, count - 16 * i};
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

// Waits for one of the new token's heads and rotates it. Its key and value also go to `cell`.
INLINE void receive_head(const float* qkv, int kv_head, int head, float2 turn, u16* cell) {
  int beyond = head - QUERIES;  // 0 for the key and 1 for the value
  qkv += beyond < 0 ? (kv_head * QUERIES + head) * HEAD : WIDTH + beyond * CELL / 2 + kv_head * HEAD;
  u32 low, high;
  int polls = 0;
  do low = poll_word(qkv + lane()), high = poll_word(qkv + HEAD / 2 + lane()), count_poll(polls);
  while (__any_sync(~0u, max(low, high) == MISSING));
  float a = __uint_as_float(low), b = __uint_as_float(high);
  u32 pair = beyond == 1 ? pack(a, b) : pack(a * turn.x - b * turn.y, b * turn.x + a * turn.y);
  auto put = [&](u16* to) { to[lane()] = pair, to[HEAD / 2 + lane()] = pair >> 16; };
  put(attention_memory().heads[head]);
  if (beyond >= 0) put(cell + beyond * CELL / 2);
}

INLINE float2 new_channels(int head) { return unpack(((u32*)attention_memory().heads[head])[lane()]); }

INLINE float score_new_token(int head) {
  float2 query = new_channels(head), key = new_channels(QUERIES);
  float score = query.x * key.x + query.y * key.y;
  UNROLL for (int d = 1; d < 32; d *= 2) score += __shfl_xor_sync(~0u, score, d);
  return score * SCORE_SCALE;
}

// Joins the warps' results for one head with the new token, whose cell is thus not read back.
INLINE void merge(int head, float new_score, u16* attended) {
  AttentionMemory& memory = attention_memory();
  float peak = new_score;
  UNROLL for (float other : memory.peaks[head]) peak = fmaxf(peak, other);
  float total = fast_exp2(new_score - peak);
  float2 value = new_channels(QUERIES + 1), y = {value.x * total, value.y * total};
  UNROLL for (int warp = 0; warp < WARPS; warp++) {
    float weight = fast_exp2(memory.peaks[head][warp] - peak);
    float2 part = ((float2*)memory.sums[warp][head])[lane()];
    total += weight * memory.totals[head][warp], y.x += weight * part.x, y.y += weight * part.y;
  }
  publish(attended + head * HEAD + 2 * lane(), pack(__fdividef(y.x, total), __fdividef(y.y, total)));
  if (lane() == 0) memory.log_totals[head] = peak + __log2f(total);
}

// The watched heads' summed weights on the text. By now no other block is waiting for this one.
INLINE void record(const Sequence& sequence, const Watch& watch, int layer, const Queries& queries) {
  const i64* watched = watch.heads + layer * KV_HEADS * 2;
  int bits = watched[0], end = watch.first + watch.length;
  if (!bits) return;
  __syncthreads();
  float* trace = watch.trace + watched[1] * watch.text_tokens - watch.first;
  ROLLED for (int first = (watch.first / 16 + warp_index()) * 16; first < end; first += WARPS * 16) {
    Keys keys;
    keys.load(Cells<CELL>{sequence.page(layer, first) + first % PAGE * CELL, end - first});
    float scores[4] = {};
    keys.score(scores, queries);
    UNROLL for (int i = 0; i < 4; i++) {
      int head = 2 * in_quad() + i % 2;
      float exponent = scores[i] * SCORE_SCALE - attention_memory().log_totals[head];
      scores[i] = bits >> head & 1 ? fast_exp2(exponent) : 0;
    }
    UNROLL for (int i = 0; i < 2; i++) {
      int at = first + 8 * i + quad();
      float weight = row_sum(scores[2 * i] + scores[2 * i + 1]);
      if (in_quad() == 0 && at >= watch.first && at < end) trace[at] = weight;
    }
  }
}

// A warp's pages after its first: the second goes to shared memory, and the rest to the L2 cache.
INLINE void prefetch_pages(const Sequence& sequence, int layer, int warp) {
  int first = ROUND + warp * PAGE;
  if (first >= sequence.position) return;
  const u16* from = sequence.page(layer, first) + lane() / 8 % 2 * CELL / 2 + lane() % 8 * 8;
  UNROLL for (int pair = 0; pair < PAGE; pair += 2) {
    int cell = pair + lane() / 16;
    u32 to = address(&attention_memory().staged[warp][cell][lane() % 16 * 8]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from + cell * CELL) : "memory");
  }
  ROLLED for (first += ROUND; first < sequence.position; first += ROUND) {
    const u16* key = sequence.page(layer, first) + lane() * CELL;
    asm volatile("prefetch.global.L2 [%0]; prefetch.global.L2 [%1];" ::"l"(key), "l"(key + CELL / 2));
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// Over the warp's pages, the first of which is loaded.
INLINE void attend(const Sequence& sequence, int layer, int warp, Page& page, const Queries& queries) {
  Softmax softmax;
  if (page.count > 0) softmax.add(page, queries);
  if (page.count > ROUND) {
    page.load<STAGED_CELL>(attention_memory().staged[warp][0], page.count - ROUND);
    softmax.add(page, queries);
  }
  ROLLED for (int first = 2 * ROUND + warp * PAGE; first < sequence.position; first += ROUND) {
    page.load<CELL>(sequence.page(layer, first), sequence.position - first);
    softmax.add(page, queries);
  }
  softmax.store(warp);
}

INLINE void run_attention(const Step& step, const Sequence& sequence, const Watch& watch, const float* angles) {
  int warp = warp_index(), position = sequence.position;
  int head = WARPS - 1 - warp;  // the last warps are the least likely to have pages
  float2 turn = {angles[lane()], angles[HEAD / 2 + lane()]};
  for (int layer = 0; layer < step.num_layers; layer++) {
    Exchange& exchange = step.exchange(layer, sequence.row);
    u16* cell = sequence.page(layer, position) + position % PAGE * CELL;
    Page page;
    prefetch_pages(sequence, layer, warp);
    page.load<CELL>(sequence.page(layer, min(warp * PAGE, position)), position - warp * PAGE);
    if (head < QUERIES + 2) receive_head(exchange.qkv, sequence.kv_head, head, turn, cell);
    __syncthreads();

    Queries queries;
    queries.load();
    attend(sequence, layer, warp, page, queries);
    float new_score = head < QUERIES ? score_new_token(head) : 0;
    __syncthreads();

    if (head < QUERIES) merge(head, new_score, exchange.attended + sequence.kv_head * QUERIES * HEAD);
    if (watch.heads) record(sequence, watch, layer, queries);
  }
}
