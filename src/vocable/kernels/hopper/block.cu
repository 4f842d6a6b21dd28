// The estimator's layers between two attentions, for a width of 256.
//
// Two warpgroups each keep 64 rows in registers from the first product to the last, and one's
// activations, norms and stores run under the other's products. A third loads for both.

#include "block_ring.cuh"

constexpr int HIDDEN = 1024, PROJECTED = 1536;

using Rows = float[WIDTH / 2];  // a thread's share of them

// These two are as in `fused/functions.py`.
INLINE float gelu(float x) {
  float square = fminf(x * x, 49.0f), half = 0.5f * x;
  float erf = x * (0.79750788f + square * (0.03700565f - 0.00035151679f * square));
  asm("tanh.approx.f32 %0, %0;" : "+f"(erf));
  return half * erf + half;
}

INLINE float mish(float x) {
  float e = fast_exp2(fminf(x, 20.0f) * 1.4426950408889634f), n = e * (e + 2), inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(n + 2));
  return x * n * inverse;
}

// Layer norm without gain or shift, for a thread's two rows.
struct Standard {
  float scale[2], shift[2];

  INLINE Standard(const Rows& y, float eps) {
    float sums[4] = {}, squares[4] = {}, mean[2];
    UNROLL for (int i = 0; i < WIDTH / 2; i++) sums[i % 4] += y[i];
    UNROLL for (int r = 0; r < 2; r++) mean[r] = row_sum(sums[2 * r] + sums[2 * r + 1]) / WIDTH;
    UNROLL for (int i = 0; i < WIDTH / 2; i++) {
      float centred = y[i] - mean[i / 2 % 2];
      squares[i % 4] += centred * centred;
    }
    UNROLL for (int r = 0; r < 2; r++) {
      scale[r] = rsqrtf(row_sum(squares[2 * r] + squares[2 * r + 1]) / WIDTH + eps);
      shift[r] = -mean[r] * scale[r];
    }
  }

  INLINE float of(const Rows& y, int i) const { return y[i] * scale[i / 2 % 2] + shift[i / 2 % 2]; }
  INLINE u32 pair(const Rows& y, int i) const { return pack(of(y, 2 * i), of(y, 2 * i + 1)); }
};

// To the k-th 16 of the depth, in a descriptor of tiles of so many bytes that lie side by side.
INLINE constexpr int depth(int k, int tile_bytes) { return k / 4 * (tile_bytes >> 4) + k % 4 * 2; }

INLINE int count_slices(int channels) { return (channels + SLICE - 1) / SLICE; }

// y += the product of rows and weights that both come through the ring.
INLINE void add_product(Worker& w, Rows& y, int num_slices) {
  NO_UNROLL for (int slice = 0; slice < num_slices; slice++) {
    int stage = w.ring.next_full();
    u64 rows = describe(w.rows_in(stage));
    w.slice(y, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 4; k++)
        multiply(y, rows + depth(4 * i + k, TILE_BYTES), weights + 2 * k, true);
    });
    w.release(stage);
  }
}

INLINE void norm_and_mish(Worker& w, Rows& y, const float* gain, const float* shift, float eps) {
  Standard standard(y, eps);
  UNROLL for (int i = 0; i < WIDTH / 2; i += 2) {
    float2 gains = w.columns(gain, i), shifts = w.columns(shift, i);
    y[i] = mish(standard.of(y, i) * gains.x + shifts.x);
    y[i + 1] = mish(standard.of(y, i + 1) * gains.y + shifts.y);
  }
}

INLINE void feed_forward(Worker& w, Rows& y, const float* up_bias, float eps) {
  Standard standard(y, eps);
  await_stores<0>();
  __syncwarp();
  UNROLL for (int i = 0; i < WIDTH / 16; i++) {
    u32 pairs[4];
    UNROLL for (int j = 0; j < 4; j++) pairs[j] = standard.pair(y, 4 * i + j);
    store_fragment(w.own() + w.fragment(i), pairs);
  }
  fence_shared();
  sync_threads(1 + w.group, GROUP);
  NO_UNROLL for (int first = 0; first < HIDDEN; first += SLICE) {
    float hidden[SLICE / 2];
    w.slice(hidden, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 8; k++) {
        u64 normed = describe(w.own()) + depth(8 * i + k, TILE_BYTES);
        multiply(hidden, normed, weights + depth(k, SLICE * LINE), i || k);
      }
    });
    w.add_bias(hidden, up_bias + first);
    u32 active[SLICE / 4];
    UNROLL for (int i = 0; i < SLICE / 4; i++)
      active[i] = pack(gelu(hidden[2 * i]), gelu(hidden[2 * i + 1]));
    pin(active);
    w.slice(y, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 4; k++)
        multiply(y, active + 4 * (4 * i + k), weights + 2 * k, true);
    });
  }
}

INLINE void project(Worker& w, const Rows& y, const float* bias, const TensorMap& qkv, float eps) {
  Standard standard(y, eps);
  u32 normed[WIDTH / 4];
  UNROLL for (int i = 0; i < WIDTH / 4; i++) normed[i] = standard.pair(y, i);
  pin(normed);
  NO_UNROLL for (int first = 0; first < PROJECTED; first += SLICE) {
    float sums[SLICE / 2];
    w.slice(sums, [&](int i, u64 weights) {
      UNROLL for (int k = 0; k < 8; k++)
        multiply(sums, normed + 4 * (8 * i + k), weights + depth(k, SLICE * LINE), i || k);
    });
    w.add_bias(sums, bias + first);
    w.write_slice(sums, qkv, first);
  }
}

// `block.py` has the steps. One whose bias is null is left out.
extern "C" __global__ __cluster_dims__(2) __launch_bounds__(3 * GROUP, 1) void block(
    MAP x, MAP joining, MAP y_map, MAP qkv, MAP conv, MAP join, MAP up, MAP down, MAP projection,
    const float* conv_bias, const float* join_bias, const float* up_bias, const float* down_bias,
    const float* qkv_bias, const float* gain, const float* shift, int num_rows, int channels,
    int taps, int joining_channels, float eps) {
  Ring<STAGES> ring{address(shared) + BARRIERS_AT};
  if (threadIdx.x == 0) ring.init(1, 2 * 2 * GROUP / 32);  // the warps that read, in both blocks
  sync_cluster();
  int warp = warp_index(), group = warp / 4, first_of_pair = blockIdx.x & ~1;

  if (group == 2) {
    give_up_registers<40>();
    if (warp % 4 == 0 && elected()) {
      Loader load{ring};
      await_inputs();  // the others touch no input until they have what this thread loads
      for (int round = 0; first_row(round, 0, first_of_pair) < num_rows; round++) {
        // Columns past x's last are zeros, so the weights that they meet do not matter.
        NO_UNROLL for (int tap = 0; tap < taps; tap++) {
          NO_UNROLL for (int first = 0; first < channels; first += SLICE) {
            load.rows(x, round, first, tap + 1 - taps);
            if (conv_bias) load.narrowing(conv, tap * channels + first);
          }
        }
        NO_UNROLL for (int first = 0; first < joining_channels; first += SLICE)
          load.rows(joining, round, first), load.narrowing(join, first);
        NO_UNROLL for (int first = 0; up_bias && first < HIDDEN; first += SLICE)
          load.widening(up, first), load.narrowing(down, first);
        NO_UNROLL for (int first = 0; qkv_bias && first < PROJECTED; first += SLICE)
          load.widening(projection, first);
      }
    }
    sync_cluster();
  } else {
    take_registers<232>();
    Worker w{ring, group, warp % 4, int(threadIdx.x % 32)};
    int x_slices = taps * count_slices(channels), joining_slices = count_slices(joining_channels);
    for (int round = 0; first_row(round, 0, first_of_pair) < num_rows; round++) {
      w.row = first_row(round, group, blockIdx.x);
      if (w.row >= num_rows) {
        int stages = (conv_bias ? 3 : 1) * x_slices + 3 * joining_slices;
        stages += (up_bias ? 4 * HIDDEN / SLICE : 0) + (qkv_bias ? 2 * PROJECTED / SLICE : 0);
        NO_UNROLL while (stages--) w.release(w.ring.next_full());
        continue;
      }
      Rows y = {};
      if (conv_bias) {
        add_product(w, y, x_slices);
        w.add_bias(y, conv_bias);
        norm_and_mish(w, y, gain, shift, eps);
      } else {
        w.read_rows(y);
      }
      if (join_bias) w.add_bias(y, join_bias);
      add_product(w, y, joining_slices);
      if (up_bias) feed_forward(w, y, up_bias, eps), w.add_bias(y, down_bias);
      UNROLL for (int first = 0; first < WIDTH; first += SLICE)
        w.write_slice(y + first / 2, y_map, first);
      if (qkv_bias) project(w, y, qkv_bias, qkv, eps);
    }
    await_stores<0>();
    sync_cluster();  // the other block may still signal to this one
  }
}
