// The blocks of a decoding step that attend, each for one row and one head of keys.
//
// Pages are dealt to the warps in turn. Before the queries come, a warp has its first in registers
// and its second in shared memory.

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

// Waits for one of the new token's heads and rotates it. Its key and value also go to `cell`.
INLINE void receive_head(const float* qkv, int kv_head, int head, float2 turn, u16* cell) {
  int beyond = head - QUERIES;  // 0 for the key and 1 for the value
  if (beyond < 0) qkv += (kv_head * QUERIES + head) * HEAD;
  else qkv += WIDTH + beyond * CELL / 2 + kv_head * HEAD;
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

INLINE float2 new_channels(int head) {
  return unpack(((u32*)attention_memory().heads[head])[lane()]);
}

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
  float share = __fdividef(1, total);
  publish(attended + head * HEAD + 2 * lane(), pack(y.x * share, y.y * share));
  if (lane() == 0) memory.log_totals[head] = peak + __log2f(total);
}

// The watched heads' summed weights on the text. By now no other block is waiting for this one.
INLINE void record(const Sequence& sequence, const Watch& watch, int layer, Queries queries) {
  const i64* watched = watch.heads + layer * KV_HEADS * 2;
  int bits = watched[0], end = watch.first + watch.length;
  if (!bits) return;
  __syncthreads();
  float* trace = watch.trace + watched[1] * watch.text_tokens - watch.first;
  int first = (watch.first / HALF + warp_index()) * HALF;
  NO_UNROLL for (; first < end; first += WARPS * HALF) {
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
  // Eight lanes copy a key or a value, so the warp copies two cells at a time.
  const u16* from = sequence.page(layer, first) + lane() / 8 * (CELL / 2) + lane() % 8 * 8;
  u32 to = address(&attention_memory().staged[warp][lane() / 16][lane() % 16 * 8]);
  UNROLL for (int i = 0; i < PAGE; i += 2)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 ::"r"(to + 2 * i * STAGED_CELL), "l"(from + i * CELL) : "memory");
  NO_UNROLL for (first += ROUND; first < sequence.position; first += ROUND) {
    const u16* key = sequence.page(layer, first) + lane() * CELL;
    asm volatile("prefetch.global.L2 [%0]; prefetch.global.L2 [%1];"
                 ::"l"(key), "l"(key + CELL / 2));
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// Over the warp's pages, the first of which is loaded.
INLINE void attend(const Sequence& sequence, int layer, int warp, Page& page, Queries queries) {
  Softmax softmax;
  if (page.count > 0) softmax.add(page, queries);
  if (page.count > ROUND) {
    page.load<STAGED_CELL>(attention_memory().staged[warp][0], page.count - ROUND);
    softmax.add(page, queries);
  }
  NO_UNROLL for (int first = 2 * ROUND + warp * PAGE; first < sequence.position; first += ROUND) {
    page.load<CELL>(sequence.page(layer, first), sequence.position - first);
    softmax.add(page, queries);
  }
  softmax.store(warp);
}

INLINE void run_attention(const Step& step, Sequence sequence, Watch watch, const float* angles) {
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

    u16* attended = exchange.attended + sequence.kv_head * QUERIES * HEAD;
    if (head < QUERIES) merge(head, new_score, attended);
    if (watch.heads) record(sequence, watch, layer, queries);
  }
}
