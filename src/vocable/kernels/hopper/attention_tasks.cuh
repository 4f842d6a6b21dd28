// How `attention.cu` finds its tasks in a packing's table, and loads their operands.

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

  INLINE int operator[](int column) const { return columns[column]; }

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
        chunk(entry[CHUNK]), reciprocal(entry[RECIPROCAL]),
        own_at(entry[PAST] + entry[LATER_PAST]) {}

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
          const u16* memory = key < later_at ? past : later;
          const u16* from = key < own_at ? memory + key * KV_ROW : own + key * ROW;
          u32 to = mine + 2 * stage * KEY_BYTES + i * LINE;
          copy_piece(to, from, key < end);
          copy_piece(to + KEY_BYTES, from + HEADS * HEAD, key < end);
        }
      }
      arrive_after_copies(tiles.full(stage));
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}
