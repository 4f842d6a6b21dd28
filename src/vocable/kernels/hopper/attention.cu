// Attention within packed sequences, for heads of 64.
//
// A task is one head of up to three blocks of a member's queries. Each block has a warpgroup, which
// takes the softmax of one tile of keys under the products of the next. A fourth loads the tiles
// for all three, joining the member's pasts and its own rows into one run of keys.

#include "common.cuh"

constexpr int HEAD = 64, ROWS = 64, GROUPS = 3;
constexpr int KV_ROW = 2 * HEADS * HEAD, ROW = 3 * HEADS * HEAD;  // in a memory, and in qkv
constexpr float SCALE = 1.4426950408889634f / 8;                  // to base 2, over sqrt(HEAD)
constexpr int KEY_BYTES = KEYS * LINE, STAGES = 640 / KEYS;
constexpr int QUERY_BYTES = GROUPS * ROWS * LINE, ENTRY_BYTES = 8 * TABLE_WIDTH;
constexpr int QUERIES_AT = STAGES * 2 * KEY_BYTES, ENTRIES_AT = QUERIES_AT + 2 * QUERY_BYTES;
constexpr int BARRIERS_AT = ENTRIES_AT + 2 * ENTRY_BYTES;
static_assert(BARRIERS_AT + Ring<2>::BYTES + Ring<STAGES>::BYTES <= SHARED_BYTES);

// A row of the packing's table.
struct Entry {
  const i64* columns;

  INLINE int operator[](int column) const { return *reinterpret_cast<const int*>(columns + column); }

  // How many of its own keys a member's query sees.
  INLINE int visible(int query) const {
    u32 chunk = (*this)[CHUNK];
    return min((query / chunk + 1) * chunk, (*this)[LENGTH]);
  }

  // A layer's keys and values in one of its memories.
  INLINE u16* memory(int column, int site) const {
    return reinterpret_cast<u16*>(columns[column + 1]) + i64(site) * (*this)[column] * KV_ROW;
  }
};

// The longest come first, so the blocks take them forwards and backwards in turn.
INLINE int task_in(int round) {
  return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
}

// Zeros stand for what is absent: rows between members hold anything, and 0 * NaN is not 0.
INLINE void copy_piece(u32 to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               ::"r"(to), "l"(from), "r"(present ? 16 : 0) : "memory");
}

INLINE void arrive_after_copies(Barrier barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier.at) : "memory");
}

INLINE void load_tasks(
    Ring<2> tasks, Ring<STAGES> tiles, const TensorMap& map, const u16* qkv, const i64* table,
    int num_blocks, int site) {
  int thread = threadIdx.x % GROUP, row = thread / 8, piece = thread % 8;
  u32 mine = address(shared) + swizzled(row, piece);
  for (int round = 0;; round++) {
    int task = task_in(round), head = task % HEADS;
    int leader = task / HEADS < num_blocks ? Entry{table + task / HEADS * TABLE_WIDTH}[LEADER] : -1;
    Entry entry{table + max(leader, 0) * TABLE_WIDTH};
    int start = entry[START], first = entry[FIRST], length = leader < 0 ? 0 : entry[LENGTH];
    const u16* own = qkv + i64(start) * ROW + head * HEAD + 8 * piece;

    int slot = tasks.next_free();
    if (thread < ENTRY_BYTES / 16)  // a length of 0 tells the others to stop
      copy_piece(address(shared) + ENTRIES_AT + slot * ENTRY_BYTES + 16 * thread,
                 entry.columns + 2 * thread, length);
    _Pragma("unroll 4") for (int i = 0; i < GROUPS * ROWS; i += 16)
      copy_piece(mine + QUERIES_AT + slot * QUERY_BYTES + i * LINE, own + (first + row + i) * ROW,
                 first + row + i < length);
    arrive_after_copies(tasks.full(slot));
    if (!length) break;

    int later_at = entry[PAST], own_at = later_at + entry[LATER_PAST];
    int end = own_at + entry.visible(first + GROUPS * ROWS - 1);
    const u16* past = entry.memory(PAST, site) + head * HEAD + 8 * piece;
    const u16* later = entry.memory(LATER_PAST, site) + head * HEAD + 8 * piece - later_at * KV_ROW;
    own += HEADS * HEAD - own_at * ROW;
    for (int low = 0; low < end; low += KEYS) {
      int stage = tiles.next_free();
      if (COPIED && low >= own_at && low + KEYS <= end) {
        if (thread == 0) {
          tiles.full(stage).expect(2 * KEY_BYTES);
          UNROLL for (int i = 0; i < 2; i++)
            load_tile(address(shared) + (2 * stage + i) * KEY_BYTES, map, start + low - own_at,
                      ((1 + i) * HEADS + head) * HEAD, tiles.full(stage));
        }
      } else {
        _Pragma("unroll 2") for (int i = 0; i < KEYS; i += 16) {
          int key = low + row + i;
          const u16* from = key >= own_at ? own + key * ROW : (key < later_at ? past : later) + key * KV_ROW;
          u32 to = mine + 2 * stage * KEY_BYTES + i * LINE;
          copy_piece(to, from, key < end), copy_piece(to + KEY_BYTES, from + HEADS * HEAD, key < end);
        }
      }
      arrive_after_copies(tiles.full(stage));
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The running softmax of a thread's two rows, in base 2.
struct Softmax {
  float peak[2] = {-1e30f, -1e30f}, total[2] = {}, fade[2];

  // Turns scores into weights. Sums under earlier weights must then be multiplied by `fade`.
  INLINE void take(float (&scores)[KEYS / 2]) {
    UNROLL for (int r = 0; r < 2; r++) {
      float most[2] = {scores[2 * r], scores[2 * r + 1]}, sums[2] = {};
      UNROLL for (int i = 4; i < KEYS / 2; i += 4)
        UNROLL for (int j = 0; j < 2; j++) most[j] = fmaxf(most[j], scores[i + 2 * r + j]);
      float highest = fmaxf(peak[r], row_max(fmaxf(most[0], most[1])) * SCALE);
      fade[r] = fast_exp2(peak[r] - highest), peak[r] = highest;
      sums[0] = total[r] * fade[r];
      UNROLL for (int i = 0; i < KEYS / 2; i += 4) {
        UNROLL for (int j = 0; j < 2; j++) {
          float& score = scores[i + 2 * r + j];
          score = fast_exp2(score * SCALE - highest);
          sums[j] = i || !j ? sums[j] + score : score;
        }
      }
      total[r] = sums[0] + sums[1];
    }
  }

  // A loop that never repeats. Without it the assembler waits for products before the softmax.
  INLINE void settle() const {
    asm volatile("{.reg .pred never; AGAIN: setp.lt.f32 never, %0, 0f00000000;"
                 "@never nanosleep.u32 0; @never bra.uni AGAIN;}" ::"f"(total[0] + total[1]) : "memory");
  }
};

INLINE void release(Barrier barrier) {
  if (threadIdx.x % 32 == 0) barrier.arrive();
}

// One block of queries, from `first` on, against its `num_tiles` tiles of keys.
INLINE void attend(
    float (&y)[HEAD / 2], Ring<STAGES>& tiles, u32 queries, Entry entry, int first, int num_tiles) {
  int lane = threadIdx.x % 32, own_at = entry[PAST] + entry[LATER_PAST];
  int row = first + threadIdx.x % GROUP / 32 * 16 + lane / 4, seen_by_all = own_at + entry.visible(first);
  float scores[KEYS / 2];
  u32 weights[KEYS / 4];
  Softmax softmax;
#if HELD
  u32 q[HEAD / 4];
  UNROLL for (int k = 0; k < HEAD / 16; k++)
    load_fragment(q + 4 * k, queries + swizzled(threadIdx.x % GROUP / 32 * 16 + lane % 16, 2 * k + lane / 16));
#endif

  auto start_scores = [&] {
    int stage = tiles.next_full();
    if (FENCED) fence_shared();
    u64 keys = describe(address(shared) + 2 * stage * KEY_BYTES);
    begin_products();
#if HELD
    UNROLL for (int k = 0; k < HEAD / 16; k++) multiply(scores, q + 4 * k, keys + 2 * k, k);
#else
    UNROLL for (int k = 0; k < HEAD / 16; k++) multiply(scores, describe(queries) + 2 * k, keys + 2 * k, k);
#endif
    commit_products();
    return stage;
  };
  auto weigh = [&](int low) {
    pin(scores);
    if (low + KEYS > seen_by_all) {
      UNROLL for (int r = 0; r < 2; r++) {
        int limit = own_at + entry.visible(row + 8 * r) - low - lane % 4 * 2;
        UNROLL for (int i = 0; i < KEYS / 4; i++)
          if (i / 2 * 8 + i % 2 >= limit) scores[i / 2 * 4 + 2 * r + i % 2] = -1e38f;
      }
    }
    softmax.take(scores);
    pin(scores);
  };
  auto narrow = [&] {
    UNROLL for (int i = 0; i < KEYS / 4; i++) weights[i] = pack(scores[2 * i], scores[2 * i + 1]);
    pin(weights), pin(y);
  };
  auto start_sums = [&](int stage) {
    u64 values = describe(address(shared) + (2 * stage + 1) * KEY_BYTES);
    begin_products();
    UNROLL for (int k = 0; k < KEYS / 16; k++) multiply<1>(y, weights + 4 * k, values + k * LINE, true);
    commit_products();
  };
  auto finish_sums = [&](int stage) {
    await_products<0>();
    pin(y), pin(weights);
    release(tiles.free(stage));
  };

  int stage = start_scores();
  await_products<0>();
  weigh(0);
  UNROLL for (int i = 0; i < HEAD / 2; i++) y[i] = 0;
  narrow();
  _Pragma("unroll 1") for (int low = KEYS; low < num_tiles * KEYS; low += KEYS) {
    int next = start_scores();
    start_sums(stage);
    await_products<1>();
    weigh(low);
    if (LATE) softmax.settle();
    finish_sums(stage);
    UNROLL for (int i = 0; i < HEAD / 2; i++) y[i] *= softmax.fade[i / 2 % 2];
    narrow();
    stage = next;
  }
  start_sums(stage);
  float scale[2] = {__fdividef(1, row_sum(softmax.total[0])), __fdividef(1, row_sum(softmax.total[1]))};
  finish_sums(stage);
  UNROLL for (int i = 0; i < HEAD / 2; i++) y[i] *= scale[i / 2 % 2];
}

// Each warp's rows pass through the place of its queries, to leave 16 bytes at a time.
INLINE void write_rows(const float (&y)[HEAD / 2], int queries_at, u16* out, int num_rows) {
  int lane = threadIdx.x % 32, top = threadIdx.x % GROUP / 32 * 16;
  UNROLL for (int i = 0; i < HEAD / 16; i++) {
    u32 pairs[4];
    UNROLL for (int j = 0; j < 4; j++) pairs[j] = pack(y[8 * i + 2 * j], y[8 * i + 2 * j + 1]);
    store_fragment(address(shared) + queries_at + swizzled(top + lane % 16, 2 * i + lane / 16), pairs);
  }
  __syncwarp();
  UNROLL for (int i = 0; i < 16; i += 4) {
    int row = top + i + lane / 8;
    uint4 piece = *reinterpret_cast<uint4*>(shared + queries_at + swizzled(row, lane % 8));
    if (row < num_rows) reinterpret_cast<uint4*>(out + row * HEADS * HEAD)[lane % 8] = piece;
  }
}

// One head's keys and values of up to ROWS rows.
INLINE void keep_rows(const u16* __restrict__ from, u16* __restrict__ to, int num_rows) {
  int thread = threadIdx.x % GROUP, column = thread % 8 * 8 + thread / 8 % 2 * HEADS * HEAD;
  uint4 pieces[ROWS / 8];
  UNROLL for (int i = 0, row = thread / 16; i < ROWS / 8; i++, row += 8)
    pieces[i] = __ldcg(reinterpret_cast<const uint4*>(from + min(row, num_rows - 1) * ROW + column));
  UNROLL for (int i = 0, row = thread / 16; i < ROWS / 8; i++, row += 8)
    if (row < num_rows) *reinterpret_cast<uint4*>(to + row * KV_ROW + column) = pieces[i];
}

extern "C" __global__ __launch_bounds__((GROUPS + 1) * GROUP, 1) void attention(
    MAP map, const u16* qkv, u16* out, const i64* table, const i64* step, int num_blocks,
    int number, int per_step) {
  Ring<2> tasks{address(shared) + BARRIERS_AT};
  Ring<STAGES> tiles{tasks.barriers + tasks.BYTES};
  if (threadIdx.x == 0) tasks.init(GROUP, 4 * GROUPS), tiles.init(GROUP, 4 * GROUPS);
  __syncthreads();
  await_inputs();
  int group = warp_index() / 4, site = *step * per_step + number;

  if (group == GROUPS) {
    give_up_registers<32>();
    load_tasks(tasks, tiles, map, qkv, table, num_blocks, site);
  } else {
    take_registers<160>();
    for (int round = 0;; round++) {
      int slot = tasks.next_full(), head = task_in(round) % HEADS;
      Entry entry{reinterpret_cast<const i64*>(shared + ENTRIES_AT + slot * ENTRY_BYTES)};
      if (!entry[LENGTH]) break;
      auto tiles_for = [&](int query) {
        return (entry[PAST] + entry[LATER_PAST] + entry.visible(query) + KEYS - 1) / KEYS;
      };
      int first = entry[FIRST] + group * ROWS, used = 0;
      if (first < entry[LENGTH]) {
        int queries_at = QUERIES_AT + slot * QUERY_BYTES + group * ROWS * LINE;
        float y[HEAD / 2];
        attend(y, tiles, address(shared) + queries_at, entry, first, used = tiles_for(first + ROWS - 1));
        i64 row = entry[START] + first;
        write_rows(y, queries_at, out + (row * HEADS + head) * HEAD, entry[LENGTH] - first);
        if (first < entry[KEEP])
          keep_rows(qkv + row * ROW + (HEADS + head) * HEAD,
                    entry.memory(KEEP, site) + first * KV_ROW + head * HEAD, entry[KEEP] - first);
      }
      for (int loaded = tiles_for(entry[FIRST] + GROUPS * ROWS - 1); used < loaded; used++)
        release(tiles.free(tiles.next_full()));
      __syncwarp();
      release(tasks.free(slot));
    }
  }
}
