// Attention within packed sequences, for heads of 64.
//
// A task is one head of up to three blocks of a member's queries. Each block has a warpgroup, whose
// softmax runs under the others' products. A fourth loads the tiles of keys and values for all
// three, joining the member's pasts and its own rows into one run.

#include "attention_tasks.cuh"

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
      UNROLL for (int i = part; i < part + PART / 2; i++)
        most[i % 4] = fmaxf(most[i % 4], scores[i]);
    }
    UNROLL for (int r = 0; r < 2; r++) {
      float peak = row_max(fmaxf(most[2 * r], most[2 * r + 1]));
      float raised = fmaxf(level[r], peak * SCALE + HEADROOM);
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
  UNROLL for (int r = 0; r < 2; r++)
    limits[r] = task.num_keys(top + lane / 4 + 8 * r) - low - lane % 4 * 2;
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
    UNROLL for (int k = 0; k < HEAD / 16; k++)
      multiply(scores, describe(queries) + 2 * k, keys + 2 * k, k);
  };
  auto start_sums = [&](int stage, int part) {
    u64 values = describe(address(shared) + (2 * stage + 1) * KEY_BYTES);
    UNROLL for (int k = part / 16; k < (part + PART) / 16; k++)
      multiply<1>(y, weights + 4 * k, values + k * LINE, true);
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
    int at = queries_at + swizzled(top + lane % 16, 2 * i + lane / 16);
    store_fragment(address(shared) + at, pairs);
  }
  __syncwarp();
  uint4 pieces[4];
  UNROLL for (int i = 0; i < 4; i++)
    pieces[i] = *reinterpret_cast<uint4*>(shared + queries_at + swizzled(row + 4 * i, lane % 8));
  UNROLL for (int i = 0; i < 4; i++, row += 4)
    store_piece(out + row * HEADS * HEAD + lane % 8 * 8, pieces[i], row < num_rows);
}

// One head's keys and values of up to ROWS rows.
INLINE void keep_rows(const u16* from, u16* to, int num_rows) {
  int thread = threadIdx.x % GROUP, column = thread % 8 * 8 + thread / 8 % 2 * HEADS * HEAD;
  uint4 pieces[ROWS / 8];
  UNROLL for (int i = 0, row = thread / 16; i < ROWS / 8; i++, row += 8)
    pieces[i] = *reinterpret_cast<const uint4*>(from + min(row, num_rows - 1) * ROW + column);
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
