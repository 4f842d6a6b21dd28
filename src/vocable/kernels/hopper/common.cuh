// Hopper's instructions by name. Addresses in shared memory are 32-bit integers.

using u16 = unsigned short;  // an operand's bits: bfloat16 if BF16 is 1, otherwise float16
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#if BF16
#define OPERAND "bf16"
#else
#define OPERAND "f16"
#endif

constexpr int GROUP = 128;  // threads in a warpgroup
constexpr int LINE = 128;   // bytes in a row of a swizzled tile: 64 operands

struct __align__(64) TensorMap { u64 opaque[16]; };
#define MAP const __grid_constant__ TensorMap

extern __shared__ __align__(1024) unsigned char shared[];

INLINE u32 address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The warp's number, in a form that the compiler knows to be the same for all of its threads.
INLINE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one of the warp's threads.
INLINE bool elected() {
  u32 chosen;
  asm volatile("{.reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p;}" : "=r"(chosen));
  return chosen;
}

// Numbers

INLINE u32 pack(float low, float high) {
  u32 pair;
  asm("cvt.rn." OPERAND "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INLINE float2 unpack(u32 pair) {
  float2 y;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2;"
      "cvt.f32." OPERAND " %0, low; cvt.f32." OPERAND " %1, high;}"
      : "=f"(y.x), "=f"(y.y) : "r"(pair));
  return y;
}

INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Over the four threads that share a row of a product.
INLINE float row_sum(float x) {
  x += __shfl_xor_sync(~0u, x, 1);
  return x + __shfl_xor_sync(~0u, x, 2);
}

INLINE float row_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(~0u, x, 1));
  return fmaxf(x, __shfl_xor_sync(~0u, x, 2));
}

// Order between kernels, blocks and warps

// Wait for the previous kernel, and let the next start up. Before this, touch only weights.
INLINE void await_inputs() {
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

INLINE void sync_threads(int name, int count) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(count) : "memory");
}

// Between ordinary writes to shared memory and a product or bulk copy that reads them.
INLINE void fence_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int COUNT> INLINE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> INLINE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Eight bytes of shared memory that count arrivals and copied bytes.
struct Barrier {
  u32 at;

  INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
                 ::"r"(at), "r"(arrivals) : "memory");
  }

  INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at) : "memory");
  }

  // At the same barrier of the cluster's block `rank`.
  INLINE void arrive_in(int rank) const {
    asm volatile("{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [there];}"
                 ::"r"(at), "r"(rank) : "memory");
  }

  INLINE void expect(int bytes) const {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(at), "r"(bytes) : "memory");
  }

  INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 ::"r"(at), "r"(bytes) : "memory");
  }

  // Until the phase of that parity is complete. A new barrier counts as having completed phase 1.
  INLINE void wait(int parity) const {
    asm volatile("{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                 "@!done bra AGAIN;}" ::"r"(at), "r"(parity) : "memory");
  }
};

// One side's place in a ring of buffers, each with a barrier for being full and for being free.
template <int STAGES> struct Ring {
  static constexpr int BYTES = 16 * STAGES;  // of the barriers
  u32 barriers;
  int stage = 0, parity = 0;

  INLINE Barrier full(int i) const { return {barriers + 16 * i}; }
  INLINE Barrier free(int i) const { return {barriers + 16 * i + 8}; }

  INLINE void init(int fillers, int readers) const {
    for (int i = 0; i < STAGES; i++) full(i).init(fillers), free(i).init(readers);
  }

  // Each returns the next stage, once it can be filled or read.
  INLINE int next_free() { return free(stage).wait(parity ^ 1), advance(); }
  INLINE int next_full() { return full(stage).wait(parity), advance(); }

  INLINE int advance() {
    int current = stage;
    if (++stage == STAGES) stage = 0, parity ^= 1;
    return current;
  }
};

// Copies

INLINE void load_bytes(u32 to, const void* from, int bytes, Barrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes), "r"(done.at) : "memory");
}

INLINE void load_tile(u32 to, const TensorMap& map, int row, int column, Barrier done) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];"
               ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(done.at) : "memory");
}

// Into the same place in both blocks of a cluster of two.
INLINE void share_tile(u32 to, const TensorMap& map, int row, int column, Barrier done) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
               ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(done.at), "h"(u16(3)) : "memory");
}

INLINE void store_tile(u32 from, const TensorMap& map, int row, int column) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
               ::"l"(&map), "r"(column), "r"(row), "r"(from) : "memory");
}

INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until all but this thread's last PENDING commits have been read out of shared memory.
template <int PENDING> INLINE void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// The offset of a row's `piece`th 16 bytes in a swizzled tile.
INLINE u32 swizzled(int row, int piece) { return row * LINE + ((piece ^ row % 8) << 4); }

// A warp's 16 x 16 operands, as a product's registers hold them. Lane l gives the address of row
// l % 16, column l / 16 * 8.
INLINE void load_fragment(u32* x, u32 from) {
  asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(from) : "memory");
}

INLINE void store_fragment(u32 to, const u32* x) {
  asm volatile("stmatrix.sync.aligned.x4.m8n8.shared.b16 [%0], {%1, %2, %3, %4};"
               ::"r"(to), "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]) : "memory");
}

// A warpgroup's products. `products.py` writes the two forms of `multiply`:
//
//   multiply<B_BY_DEPTH = 0, A_BY_DEPTH = 0>(float (&y)[N / 2], u64 a, u64 b, bool add)
//   multiply<B_BY_DEPTH = 0>(float (&y)[N / 2], const u32* a, u64 b, bool add)
//
// Each starts y [64, N] (+)= a [64, 16] b [N, 16]'. BY_DEPTH marks a tile stored as [16, N].
// y[4 * i + j] is at row 16 * warp + lane / 4 + 8 * (j / 2), column 8 * i + lane % 4 * 2 + j % 2.

// The descriptor of a swizzled tile of LINE-byte rows. Adding n to it moves 16 * n bytes on.
INLINE u64 describe(u32 tile) {
  return 1ull << 62 | u64(8 * LINE >> 4) << 32 | 1 << 16 | (tile & 0x3ffff) >> 4;
}

INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving the use of a product's registers past a wait or a fence.
template <int N> INLINE void pin(float (&x)[N]) {
  UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+f"(x[i])::"memory");
}

template <int N> INLINE void pin(u32 (&x)[N]) {
  UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+r"(x[i])::"memory");
}

#include "products.cuh"
