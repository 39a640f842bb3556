/* What the files of the CUDA backend share. */
#ifndef CK_CUDA_BACKEND_H
#define CK_CUDA_BACKEND_H

#include "cuda_driver.h"
#include "runtime.h"

enum { CK_CU_KNOWN_BITS = 10 };

typedef struct {
    int device, sm;
    int largest_grid[3], default_shared_bytes, cooperates;
    void *context, *stream;
    bool retained, own_stream, pushed;
    void *origin; /* the event that times count from, and the CPU's clock at it */
    uint64_t origin_time;
    /* Asking about a caller's pointer costs a twentieth of a launch, so answers are kept. */
    struct ck_cu_known {
        void *handle;
        size_t room;
    } known[1 << CK_CU_KNOWN_BITS];
} ck_cu;

static inline ck_cu *ck_cu_of(const ck_runtime *rt)
{
    return rt->api;
}

static inline CUdeviceptr ck_cu_address(const void *handle)
{
    return (uintptr_t)handle;
}

#pragma GCC visibility push(hidden)

/* True for CUDA_SUCCESS. `subject` is the buffer that the call was about, or NULL. */
bool ck_cu_check(ck_runtime *rt, CUresult code, const char *call, const ck_slot *subject);
#define CK_CU(rt, subject, call, ...) ck_cu_check(rt, call(__VA_ARGS__), #call, subject)

bool ck_cu_open(ck_runtime *rt, const crosskern_options *options);
void ck_cu_close(ck_runtime *rt);
bool ck_cu_enter(ck_runtime *rt);
void ck_cu_leave(ck_runtime *rt);

bool ck_cu_allocate(ck_runtime *rt, ck_slot *slot);
void ck_cu_release(ck_runtime *rt, ck_slot *slot);
bool ck_cu_stage(ck_runtime *rt, ck_slot *slot);
bool ck_cu_check_lent(ck_runtime *rt, ck_slot *slot, void *handle);
bool ck_cu_write(ck_runtime *rt, ck_slot *slot, size_t offset, const void *data, size_t size);
bool ck_cu_read(ck_runtime *rt, ck_slot *slot, size_t offset, void *data, size_t size, bool last);
bool ck_cu_fill(ck_runtime *rt, ck_slot *slot, ck_bits pattern);
bool ck_cu_map(ck_runtime *rt, ck_slot *slot, bool reads, bool writes, size_t size);
bool ck_cu_unmap(ck_runtime *rt, ck_slot *slot);
/* Makes the slot's `helper` a texture object with the image's present content. */
bool ck_cu_update_texture(ck_runtime *rt, ck_slot *slot);

#pragma GCC visibility pop

#endif
