/* The runtime's inside: its state, the interface of a GPU API, and what its files share.
 *
 * A function that returns bool has called ck_fail when it returns false. */
#ifndef CK_RUNTIME_H
#define CK_RUNTIME_H

#include "program.h"

enum {
    CK_MESSAGE_BYTES = 16384,
    CK_MOST_DEVICES = 32,
    CK_MOST_MARKS = 128,
    CK_MOST_EVENTS = 4096,
    CK_MOST_VARIANTS = 32,
    CK_NO_STEP = -1,
};

typedef struct {
    char name[256], driver[256];
    bool is_gpu, shares_memory;
    uint32_t compute_units;
    uint64_t memory, largest_buffer;
    size_t work_items[3], local_memory, alignment;
} ck_device;

/* Device memory. Kernels get `handle`, which begins `front` bytes into `whole`. */
typedef struct {
    void *whole, *handle;
    size_t front, back;
} ck_memory;

/* One of the program's buffers, as it is now. */
typedef struct {
    const ck_buffer *buffer;
    int axes;
    int64_t shape[CK_MOST_AXES], own_shape[CK_MOST_AXES]; /* as wanted, and as allocated */
    size_t bytes, valid_bytes;
    int64_t valid_rows;
    ck_memory own, used; /* `used` is `own`, or a buffer that the caller lent */
    uint64_t changed;    /* the epoch in which `used` last did */
    bool direct;         /* `own` can be mapped without a copy */
    bool filled;         /* it holds its state, its zeros or its constant */
    bool shown;          /* `view` is the CPU's to use */
    void *view;
    int counter; /* the slot that counts its rows, or -1 */
    uint32_t count; /* where a counter's or a flag's value lands */
    /* The rest belongs to the backend. */
    void *staging, *staging_memory, *helper, *helper_memory, *lent;
    ck_bits helper_key;
    size_t helper_bytes, lent_bytes;
} ck_slot;

typedef struct {
    int index; /* of a slot or a value */
    ck_bits bits;
} ck_passed;

/* A step with its expressions worked out. */
typedef struct {
    bool skipped, counts_passes;
    int axes, flag;
    size_t global[3], local[3], local_bytes;
    int64_t at_most;
    ck_passed *args;
} ck_launch;

typedef struct {
    void *handle;
    size_t work_group, required_group[3], local_memory;
    uint64_t epoch; /* of its last launch; 0 once it is planned anew */
} ck_kernel;

/* The kernels as built from one text with one set of options. */
typedef struct {
    uint64_t key, last_used;
    void *module;
    ck_kernel *kernels; /* one for each step */
} ck_variant;

/* A command whose end has not been seen yet. */
typedef struct {
    crosskern_event event;
    int step;
    void *start, *end;
} ck_mark;

struct ck_backend {
    const char *name;
    bool compiles;      /* from source, with tune values as defines */
    bool faults_spread; /* to every later call, so that only waiting shows which step made one */
    bool (*open)(ck_runtime *, const crosskern_options *);
    void (*close)(ck_runtime *);
    /* These two may be NULL. They go around every use of an open backend. */
    bool (*enter)(ck_runtime *);
    void (*leave)(ck_runtime *);

    bool (*build)(ck_runtime *, ck_variant *, const char *options);
    void (*discard)(ck_runtime *, ck_variant *);
    bool (*launch)(ck_runtime *, ck_kernel *, const ck_step *, const ck_launch *);

    bool (*allocate)(ck_runtime *, ck_slot *); /* `own`, with its `front` and `back` */
    void (*release)(ck_runtime *, ck_slot *);
    bool (*stage)(ck_runtime *, ck_slot *); /* pinned memory as `staging` */
    bool (*check_lent)(ck_runtime *, ck_slot *, void *handle);
    /* These do not wait, but a read may when told that it is the `last` before a finish.
     * Offsets are into `used.whole`. Images move by whole rows. */
    bool (*write)(ck_runtime *, ck_slot *, size_t offset, const void *data, size_t size);
    bool (*read)(ck_runtime *, ck_slot *, size_t offset, void *data, size_t size, bool last);
    bool (*fill)(ck_runtime *, ck_slot *, ck_bits pattern);
    bool (*map)(ck_runtime *, ck_slot *, bool reads, bool writes, size_t size);
    bool (*unmap)(ck_runtime *, ck_slot *);
    bool (*flush)(ck_runtime *); /* NULL where commands start by themselves */
    bool (*finish)(ck_runtime *);

    /* Called before and after the command that `mark` stands for; either may be NULL. */
    bool (*mark_start)(ck_runtime *, ck_mark *);
    bool (*mark_end)(ck_runtime *, ck_mark *);
    bool (*await)(ck_runtime *, ck_mark *);
};

struct ck_runtime {
    const ck_program *program;
    const ck_backend *backend;
    void *api; /* the backend's state */
    bool is_open;
    ck_device device;
    char *cache_folder;

    ck_bits *values;
    int64_t pass;
    bool measured, planned;
    uint64_t epoch, values_changed; /* a clock that ticks with each change to an argument */
    ck_slot *slots;
    ck_launch *launches;

    const char *code;
    size_t code_size;
    bool experimenting; /* with code or tune values that are not worth a place in the cache */
    ck_variant variants[CK_MOST_VARIANTS], *variant;

    bool guarded, counts_unchecked;
    uint8_t poison;

    bool timing, names_steps; /* the second: see each kernel end, so a hang has a name */
    ck_mark marks[CK_MOST_MARKS], *mark;
    int mark_count;
    crosskern_event *events;
    size_t event_count;

    int step; /* another thread may read it */
    crosskern_status status;
    int failed_step;
    char message[CK_MESSAGE_BYTES];
};

#pragma GCC visibility push(hidden)

/* runtime.c. The first failure of a call is kept. After its first line a message may have a line
 * that starts with "hint: ", and then a tool's own output. */
bool ck_fail(ck_runtime *rt, crosskern_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void ck_fail_more(ck_runtime *rt, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ck_clear_failure(ck_runtime *rt);
void *ck_allocate(ck_runtime *rt, size_t count, size_t size);
ck_runtime *ck_start(const ck_program *program, const crosskern_options *options);
bool ck_begin_call(ck_runtime *rt);
crosskern_status ck_end_call(ck_runtime *rt);
void ck_set_value(ck_runtime *rt, int index, ck_bits bits);
int ck_find_value(const ck_program *program, const char *name, size_t length);
int ck_find_buffer(const ck_program *program, const char *name);
uint64_t ck_now(void);

static inline void ck_set_step(ck_runtime *rt, int step)
{
    __atomic_store_n(&rt->step, step, __ATOMIC_RELAXED);
}

static inline size_t ck_size_of(ck_type type)
{
    return type < CK_F16 ? (size_t)1 << (type / 2) : (size_t)2 << (type - CK_F16);
}

/* 'u', 'i' or 'f', as numpy spells it. */
static inline char ck_kind_of(ck_type type)
{
    return type >= CK_F16 ? 'f' : type % 2 ? 'i' : 'u';
}

static inline bool ck_is_input(const ck_buffer *buffer)
{
    return buffer->role == CK_INPUT || buffer->role == CK_INOUT;
}

static inline bool ck_is_output(const ck_buffer *buffer)
{
    return buffer->role == CK_OUTPUT || buffer->role == CK_INOUT;
}

#define CK_EACH_SLOT(rt, slot) \
    for (ck_slot *slot = (rt)->slots; slot < (rt)->slots + (rt)->program->buffer_count; slot++)

/* expression.c */
bool ck_evaluate(ck_runtime *rt, ck_expression expression, int64_t *result);
bool ck_mentions(const char *text, size_t size, const char *word);

/* choice.c: the index of the device to use, or -1. */
int ck_choose_device(ck_runtime *rt, const crosskern_options *options, const ck_device *devices,
                     int count);

/* variants.c */
bool ck_build(ck_runtime *rt);
void ck_discard_variants(ck_runtime *rt);

/* cache.c. None of it can fail a call: without a cache, kernels are compiled again. */
uint64_t ck_hash(uint64_t seed, const void *data, size_t size);
void *ck_cache_load(const char *folder, uint64_t key, size_t *size);
void ck_cache_store(const char *folder, uint64_t key, const void *data, size_t size);

/* buffers.c */
bool ck_measure_slot(ck_runtime *rt, ck_slot *slot);
bool ck_measure(ck_runtime *rt);
bool ck_check_room(ck_runtime *rt, const ck_slot *slot, size_t lent_bytes);
bool ck_fits(const ck_slot *slot);
void ck_use(ck_runtime *rt, ck_slot *slot, ck_memory memory);
bool ck_fit(ck_runtime *rt, ck_slot *slot);
bool ck_fit_rest(ck_runtime *rt);
void ck_release(ck_runtime *rt, ck_slot *slot);
bool ck_initialize(ck_runtime *rt);

/* transfers.c. What is shown or downloaded is there after ck_finish. */
bool ck_upload(ck_runtime *rt, ck_slot *slot, const void *data);
bool ck_upload_constant(ck_runtime *rt, ck_slot *slot);
bool ck_download(ck_runtime *rt, ck_slot *slot, void *data, bool last);
bool ck_fill(ck_runtime *rt, ck_slot *slot, ck_bits value);
bool ck_show(ck_runtime *rt, ck_slot *slot, bool with_result);
bool ck_show_outputs(ck_runtime *rt);
bool ck_hide(ck_runtime *rt, ck_slot *slot);
bool ck_drop_view(ck_runtime *rt, ck_slot *slot);
bool ck_read_count(ck_runtime *rt, ck_slot *slot);
bool ck_count_rows(ck_runtime *rt);

/* guard.c */
bool ck_set_guards(ck_runtime *rt);
bool ck_check_guards(ck_runtime *rt, int first_step, int step_count);

/* plan.c and steps.c */
bool ck_plan_step(ck_runtime *rt, int index);
bool ck_plan(ck_runtime *rt);
bool ck_execute(ck_runtime *rt);

/* What a kernel gets for an argument. Local memory has a size and no value. */
static inline void *ck_argument_value(ck_runtime *rt, const ck_argument *argument,
                                      const ck_passed *passed, size_t *size)
{
    switch (argument->kind) {
    case CK_ARG_PARAM:
        *size = ck_size_of(rt->program->values[passed->index].type);
        return &rt->values[passed->index];
    case CK_ARG_INT:
        *size = sizeof(int32_t);
        return (void *)&passed->bits;
    case CK_ARG_LOCAL:
        *size = (size_t)passed->bits;
        return NULL;
    default:
        *size = sizeof(void *);
        return &rt->slots[passed->index].used.handle;
    }
}

/* timeline.c */
bool ck_open_mark(ck_runtime *rt, crosskern_event_kind kind, const char *name);
bool ck_close_mark(ck_runtime *rt, bool enqueued);
bool ck_await_marks(ck_runtime *rt);
bool ck_finish(ck_runtime *rt);
void ck_restart_timeline(ck_runtime *rt);
void ck_settle_timeline(ck_runtime *rt);

#pragma GCC visibility pop

#endif
