// Attention within packed sequences, for heads of 64.
//
// A task is one head of up to three blocks of a member's queries. Each block has a warpgroup, whose
// softmax runs under the others' products. A fourth loads the tiles of keys and values for all
// three, joining the member's pasts and its own rows into one run.

#include "common.cuh"

constexpr int HEAD = 64, ROWS = 64, GROUPS = 3;
constexpr int KV_ROW = 2 * HEADS * HEAD, ROW = 3 * HEADS * HEAD;  // in a memory, and in qkv
constexpr float SCALE = 1.4426950408889634f / 8;                  // to base 2, over sqrt(HEAD)
constexpr int PART = 32;  // of a tile's KEYS, in which the last tile's work is cut short
constexpr int KEY_BYTES = KEYS * LINE, STAGES = 5;
constexpr int QUERY_BYTES = GROUPS * ROWS * LINE, ENTRY_BYTES = 8 * TABLE_WIDTH;
constexpr int QUERIES_AT = STAGES * 2 * KEY_BYTES, ENTRIES_AT = QUERIES_AT + 2 * QUERY_BYTES;
constexpr int BARRIERS_AT = ENTRIES_AT + 2 * ENTRY_BYTES;
static_assert(BARRIERS_AT + Ring<2>::BYTES + Ring<STAGES>::BYTES <= SHARED_BYTES);

// A row of the packing's table.
struct Entry {
  const i64* columns;

  INLINE int operator[](int column) const { return *reinterpret_cast<const int*>(columns + column); }

  // A layer's keys and values in one of its memories.
  INLINE u16* memory(int column, int site) const {
    return reinterpret_cast<u16*>(columns[column + 1]) + i64(site) * (*this)[column] * KV_ROW;
  }
};

// A warpgroup's block of queries, and the keys that they see.
struct Task {
  int start, length, first, chunk, reciprocal, own_at;

  INLINE Task(Entry entry, int group)
      : start(entry[START]), length(entry[LENGTH]), first(entry[FIRST] + group * ROWS),
        chunk(entry[CHUNK]), reciprocal(entry[RECIPROCAL]), own_at(entry[PAST] + entry[LATER_PAST]) {}

  INLINE int num_keys(int query) const {
    return own_at + min((__umulhi(2 * (first + query), reciprocal) + 1) * chunk, length);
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
    int end = Task(entry, 0).num_keys(GROUPS * ROWS - 1);
    const u16* past = entry.memory(PAST, site) + head * HEAD + 8 * piece;
    const u16* later = entry.memory(LATER_PAST, site) + head * HEAD + 8 * piece - later_at * KV_ROW;
    own += HEADS * HEAD - own_at * ROW;
    for (int low = 0; low < end; low += KEYS) {
      int stage = tiles.next_free();
      if (low >= own_at && low + KEYS <= end) {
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
//
// Finding every tile's highest score would take a tenth of the time. So weights are relative to the
// first tile's, until one of them would overflow 16 bits.
struct Softmax {
  static constexpr float HEADROOM = 4, LIMIT = 60000;
  float level[2] = {-1e30f, -1e30f}, total[2] = {};

  // Each function reads whole parts of a tile, up to its first `count` keys.
  INLINE void raise(const float (&scores)[KEYS / 2], float (&y)[HEAD / 2], int count) {
    float most[4] = {-1e38f, -1e38f, -1e38f, -1e38f};
    UNROLL for (int part = 0; part < KEYS / 2; part += PART / 2) {
      if (part && 2 * part >= count) break;
      UNROLL for (int i = part; i < part + PART / 2; i++) most[i % 4] = fmaxf(most[i % 4], scores[i]);
    }
    UNROLL for (int r = 0; r < 2; r++) {
      float raised = fmaxf(level[r], row_max(fmaxf(most[2 * r], most[2 * r + 1])) * SCALE + HEADROOM);
      float fade = fast_exp2(level[r] - raised);
      level[r] = raised, total[r] *= fade;
      UNROLL for (int i = 0; i < HEAD / 4; i++) y[i / 2 * 4 + 2 * r + i % 2] *= fade;
    }
  }

  INLINE void weigh(
      const float (&scores)[KEYS / 2], u32 (&weights)[KEYS / 4], float (&y)[HEAD / 2], int count,
      bool raises) {
    float sums[2];
    NO_UNROLL for (;; raises = true) {
      if (raises) raise(scores, y, count);
      sums[0] = sums[1] = 0;
      UNROLL for (int part = 0; part < KEYS / 4; part += PART / 4) {
        if (part && 4 * part >= count) break;
        UNROLL for (int i = part; i < part + PART / 4; i++) {
          float low = fast_exp2(scores[2 * i] * SCALE - level[i % 2]);
          float high = fast_exp2(scores[2 * i + 1] * SCALE - level[i % 2]);
          sums[i % 2] += low + high, weights[i] = pack(low, high);
        }
      }
      if (raises || !__any_sync(~0u, sums[0] + sums[1] > LIMIT)) break;
    }
    total[0] += sums[0], total[1] += sums[1];
  }
};

INLINE void hide_unseen(float (&scores)[KEYS / 2], const Task& task, int low, int count) {
  int lane = threadIdx.x % 32, top = threadIdx.x % GROUP / 32 * 16, seen = task.num_keys(0) - low;
  if (seen >= KEYS) return;
  int limits[2];
  UNROLL for (int r = 0; r < 2; r++) limits[r] = task.num_keys(top + lane / 4 + 8 * r) - low - lane % 4 * 2;
  UNROLL for (int part = 0; part < KEYS; part += PART) {
    if (part + PART <= seen || part >= count) continue;
    UNROLL for (int i = part / 2; i < (part + PART) / 2; i++)
      if (i / 4 * 8 + i % 2 >= limits[i / 2 % 2]) scores[i] = -1e38f;
  }
}

// These two have no branch, after which the assembler could not tell that a warp is in step.
INLINE void release(Barrier barrier) {
  asm volatile("{.reg .pred p; elect.sync _|p, ~0; @p mbarrier.arrive.shared.b64 _, [%0];}"
               ::"r"(barrier.at) : "memory");
}

INLINE void store_piece(u16* to, uint4 x, bool present) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4};}"
               ::"l"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(int(present)) : "memory");
}

// Returns how many tiles it took.
INLINE int attend(float (&y)[HEAD / 2], Ring<STAGES>& tiles, u32 queries, const Task& task) {
  int end = task.num_keys(ROWS - 1), low = 0;
  float scores[KEYS / 2];
  u32 weights[KEYS / 4];
  Softmax softmax;
  UNROLL for (int i = 0; i < HEAD / 2; i++) y[i] = 0;

  auto start_scores = [&](int stage) {
    u64 keys = describe(address(shared) + 2 * stage * KEY_BYTES);
    UNROLL for (int k = 0; k < HEAD / 16; k++) multiply(scores, describe(queries) + 2 * k, keys + 2 * k, k);
  };
  auto start_sums = [&](int stage, int part) {
    u64 values = describe(address(shared) + (2 * stage + 1) * KEY_BYTES);
    UNROLL for (int k = part / 16; k < (part + PART) / 16; k++) multiply<1>(y, weights + 4 * k, values + k * LINE, true);
  };

  int stage = tiles.next_full();
  begin_products();
  start_scores(stage);
  commit_products();
  await_products<0>();
  NO_UNROLL for (;; low += KEYS) {
    pin(scores);
    hide_unseen(scores, task, low, end - low);
    softmax.weigh(scores, weights, y, end - low, low == 0);
    pin(weights), pin(y);
    if (low + KEYS >= end) break;
    int next = tiles.next_full();
    begin_products();
    start_scores(next);
    UNROLL for (int part = 0; part < KEYS; part += PART) start_sums(stage, part);
    commit_products();
    await_products<0>();
    pin(y), pin(weights);
    release(tiles.free(stage));
    stage = next;
  }
  UNROLL for (int part = 0; part < KEYS; part += PART) {
    if (part && low + part >= end) break;
    begin_products();
    start_sums(stage, part);
    commit_products();
  }
  float scale[2];
  UNROLL for (int r = 0; r < 2; r++) scale[r] = __fdividef(1, row_sum(softmax.total[r]));
  await_products<0>();
  pin(y), pin(weights);
  release(tiles.free(stage));
  UNROLL for (int i = 0; i < HEAD / 2; i++) y[i] *= scale[i / 2 % 2];
  return low / KEYS + 1;
}

// Each warp's rows pass through the place of its queries, to leave 16 bytes at a time.
INLINE void write_rows(const float (&y)[HEAD / 2], int queries_at, u16* out, int num_rows) {
  int lane = threadIdx.x % 32, top = threadIdx.x % GROUP / 32 * 16, row = top + lane / 8;
  UNROLL for (int i = 0; i < HEAD / 16; i++) {
    u32 pairs[4];
    UNROLL for (int j = 0; j < 4; j++) pairs[j] = pack(y[8 * i + 2 * j], y[8 * i + 2 * j + 1]);
    store_fragment(address(shared) + queries_at + swizzled(top + lane % 16, 2 * i + lane / 16), pairs);
  }
  __syncwarp();
  uint4 pieces[4];
  UNROLL for (int i = 0; i < 4; i++)
    pieces[i] = *reinterpret_cast<uint4*>(shared + queries_at + swizzled(row + 4 * i, lane % 8));
  UNROLL for (int i = 0; i < 4; i++, row += 4)
    store_piece(out + row * HEADS * HEAD + lane % 8 * 8, pieces[i], row < num_rows);
}

// One head's keys and values of up to ROWS rows.
INLINE void keep_rows(const u16* __restrict__ from, u16* __restrict__ to, int num_rows) {
  int thread = threadIdx.x % GROUP, column = thread % 8 * 8 + thread / 8 % 2 * HEADS * HEAD;
  uint4 pieces[ROWS / 8];
  UNROLL for (int i = 0, row = thread / 16; i < ROWS / 8; i++, row += 8)
    pieces[i] = __ldcg(reinterpret_cast<const uint4*>(from + min(row, num_rows - 1) * ROW + column));
  UNROLL for (int i = 0, row = thread / 16; i < ROWS / 8; i++, row += 8)
    store_piece(to + row * KV_ROW + column, pieces[i], row < num_rows);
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
      Task task(entry, group);
      int kept = entry[KEEP] - task.first, used = 0;
      if (!task.length) break;
      if (task.first < task.length) {
        int queries_at = QUERIES_AT + slot * QUERY_BYTES + group * ROWS * LINE;
        float y[HEAD / 2];
        used = attend(y, tiles, address(shared) + queries_at, task);
        i64 row = task.start + task.first;
        write_rows(y, queries_at, out + (row * HEADS + head) * HEAD, task.length - task.first);
        if (kept > 0)
          keep_rows(qkv + row * ROW + (HEADS + head) * HEAD,
                    entry.memory(KEEP, site) + task.first * KV_ROW + head * HEAD, kept);
      }
      NO_UNROLL for (; used * KEYS < task.num_keys((GROUPS - group) * ROWS - 1); used++)
        release(tiles.free(tiles.next_full()));
      __syncwarp();
      release(tasks.free(slot));
    }
  }
}
