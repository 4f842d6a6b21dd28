// What the blocks of a decoding step share: its operands, and how they hand results on.

constexpr int HEAD = 64;
constexpr int QKV = WIDTH + 2 * KV_HEADS * HEAD;

struct Dense {
  const u16* weight;
  const float* bias;
};

struct Layer {
  Dense qkv, out, gate_up, down;
};

// One row's activations in one layer. Each word starts as MISSING and is written once, so a reader
// waits on the data itself: that takes one trip through the L2 cache, and a barrier takes three.
struct Exchange {
  float qkv[QKV];
  u16 attended[WIDTH], middle[WIDTH], hidden[HIDDEN], output[WIDTH];
};

constexpr u32 MISSING = ~0u;        // not a number, and not the one that arithmetic gives
constexpr int MAX_POLLS = 1 << 25;  // many seconds, after which an error is better than a hang

struct Step {
  const u16* x;
  u16* y;
  Exchange* exchanges;  // [layers, rows]
  const Layer* layers;
  int num_layers, num_rows;
  float eps;

  INLINE Exchange& exchange(int layer, int row) const { return exchanges[layer * num_rows + row]; }

  INLINE const u16* input(int layer, int row) const {
    return layer ? exchange(layer - 1, row).output : x + row * WIDTH;
  }

  INLINE u16* output(int layer, int row) const {
    return layer + 1 < num_layers ? exchange(layer, row).output : y + row * WIDTH;
  }
};

INLINE void publish(void* to, u32 word) {
  asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}

INLINE u32 poll_word(const void* from) {
  u32 word;
  asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
  return word;
}

INLINE uint4 poll_words(const void* from) {
  uint4 x;
  asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w) : "l"(from) : "memory");
  return x;
}

// The pause leaves the L2 cache to the writers.
INLINE void count_poll(int& polls) {
  if (++polls == MAX_POLLS) __trap();
  if (polls > 1) __nanosleep(100);
}

// A warp's product y [16, 8] += a [16, 16] b [8, 16]'. A quad is four neighbouring lanes. Quad q
// holds rows q and q + 8 of a and y, and row q of b; its lane t has columns 2 t and 2 t + 1 of y.
// The order of the depth is free if a and b agree, so lanes load 16 bytes of it at a time.
INLINE void multiply_add(float (&y)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." OPERAND "." OPERAND ".f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(y[0]), "+f"(y[1]), "+f"(y[2]), "+f"(y[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

INLINE int lane() { return threadIdx.x % 32; }
INLINE int quad() { return lane() / 4; }
INLINE int in_quad() { return threadIdx.x % 4; }
