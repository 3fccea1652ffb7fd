/* The boundary between a compiled artifact and whatever runs it.
 *
 * An artifact is a shared object with no dependencies, not even libc. It neither allocates nor
 * starts threads: the caller supplies all memory and a `launch` function. */
#ifndef VOLTAIC_ABI_H
#define VOLTAIC_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes when this header or manifest.fbs changes incompatibly. */
#define VOLTAIC_ABI_VERSION 2
/* Changes when the same program and seed would give other bits. See docs/numerics.md. */
#define VOLTAIC_NUMERICS_VERSION 2
/* The alignment of `state`, `arena` and each worker's `scratch`. */
#define VOLTAIC_ALIGNMENT 64
#define VOLTAIC_QUERY_SYMBOL "voltaic_query"
/* The compiler ends the file with the 64-bit XXH3 of all before it, and then this. */
#define VOLTAIC_CHECKSUM_MARK "VT-XXH3."

/* Computes one tile. The tiles of a launch are independent: any worker may take any of them, in
 * any order. Neighbouring tiles share data, so runs of them are best kept on one worker. With
 * bits set above its lowest 32, `tile` asks for a piece of a tile, as Pieces.h describes. */
typedef void (*voltaic_kernel_t)(void *const *arguments, int64_t tile, void *scratch);

/* Runs `kernel` on every tile in [0, tiles) and returns when all are done. The lowest 28 bits of
 * `site` index the variant's `launches` in the manifest, and the rest say how often the kernel can
 * halve a tile. With `--kernels onednn`, a null `kernel` asks for that site's call of oneDNN, and
 * `tiles` is then the number of terms to add. */
typedef void (*voltaic_launch_t)(void *launcher, uint32_t site, voltaic_kernel_t kernel,
                                 void *const *arguments, int64_t tiles);

typedef struct voltaic_call_v1_t {
  /* Weights, model state and optimizer state, in a layout private to the variant. */
  void *state;
  /* Temporaries. Nothing in it survives from one call to the next. */
  void *arena;
  /* One dense row-major buffer for each port of the entry, in the manifest's order. DType.h gives
   * the size of an element; a bool is a 32-bit 0 or 1. */
  const void *const *inputs;
  void *const *outputs;
  voltaic_launch_t launch;
  void *launcher;
} voltaic_call_v1_t;

typedef void (*voltaic_entry_t)(const voltaic_call_v1_t *call);

typedef struct voltaic_library_v1_t {
  /* These two fields keep their place in every version, so that a mismatch can be reported. */
  uint32_t abi_version;
  uint32_t numerics_version;
  /* A FlatBuffer whose root is voltaic.schema.Manifest. */
  const uint8_t *manifest;
  uint64_t manifest_bytes;
  /* Entry `e` of variant `v` is at `v * entry count + e`. */
  const voltaic_entry_t *entries;
} voltaic_library_v1_t;

/* The type of VOLTAIC_QUERY_SYMBOL. It runs on any processor of the artifact's architecture. */
typedef const voltaic_library_v1_t *(*voltaic_query_t)(void);

#ifdef __cplusplus
}
#endif

#endif
