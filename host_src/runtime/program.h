/* A kernel program as tables, and the calls that run one. Generated sources fill the tables in. */
#ifndef CK_PROGRAM_H
#define CK_PROGRAM_H

#include <stdbool.h>

#include "interface.h"

/* Static libraries in one application share one copy of this runtime, so they must agree on it. */
enum { CK_TABLES_VERSION = 1 };
enum { CK_MOST_AXES = 8, CK_MOST_ARGUMENTS = 64 };

#define CK_COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

typedef enum {
    CK_U8, CK_I8, CK_U16, CK_I16, CK_U32, CK_I32, CK_U64, CK_I64, CK_F16, CK_F32, CK_F64
} ck_type;

/* Integer arithmetic over the names of values, as in a manifest. An operation that is inside
 * another has parentheses. Division and remainder round as in Python. */
typedef const char *ck_expression;

/* A number of any type is held as its own bytes, then zeros. */
typedef uint64_t ck_bits;

typedef enum { CK_DIMENSION, CK_PARAM, CK_TUNE } ck_value_kind;

typedef struct {
    const char *name;
    ck_value_kind kind;
    ck_type type;
    size_t offset; /* in the library's struct of params */
    bool required; /* otherwise `preset` is its default */
    ck_bits preset;
} ck_value;

typedef enum { CK_INPUT, CK_INOUT, CK_OUTPUT, CK_CONSTANT, CK_SCRATCH, CK_STATE } ck_role;
typedef enum { CK_INIT_NONE, CK_INIT_FILL, CK_INIT_ONCE } ck_init;
typedef enum { CK_NO_IMAGE, CK_PLAIN_IMAGE, CK_NORMALIZED_IMAGE } ck_image;

typedef struct {
    const char *name;
    ck_role role;
    ck_type type;
    ck_expression shape[CK_MOST_AXES];
    ck_init init;
    ck_bits fill;
    const char *length; /* the output that counts this one's valid rows */
    ck_image image;
    bool may_change;     /* an input or constant that a kernel is free to write */
    const void *content; /* a constant's own value */
    int64_t content_shape[CK_MOST_AXES];
} ck_buffer;

typedef enum {
    CK_ARG_BUFFER = 1,
    CK_ARG_TEXTURE, /* CUDA's view of an image that is read */
    CK_ARG_PARAM,
    CK_ARG_INT,
    CK_ARG_LOCAL, /* a size in bytes */
} ck_argument_kind;

typedef struct {
    ck_argument_kind kind;
    const char *text; /* a name or an expression */
} ck_argument;

/* A launch; or, with no kernel, the head of a repeat over the `body` steps that follow it. */
typedef struct {
    const char *kernel;
    const ck_argument *args;
    int arg_count;
    ck_expression global[3], local[3], when;
    bool cooperative;
    const char *repeat_while;
    ck_expression at_most;
    int body;
} ck_step;

/* OpenCL source or a CUDA module, with the tune values that go with it. */
typedef struct {
    const char *code;
    size_t size;
    const int32_t *tune;
} ck_kernels;

/* What the profile promises of every such board. A limit of 0 is whatever the device reports. */
typedef struct {
    int api_version; /* 110 for OpenCL 1.1, 1220 for CUDA 12.2 */
    bool any_device;
    enum { CK_ASK_DEVICE, CK_SHARED_MEMORY, CK_OWN_MEMORY } memory;
    size_t work_group, work_items[3], local_memory;
} ck_board;

typedef struct ck_backend ck_backend;
typedef struct ck_runtime ck_runtime;

typedef struct {
    int tables_version;
    const char *name, *description;
    uint32_t layout; /* a checksum by which the workstation knows these tables */
    const ck_backend *backend;
    ck_board board;
    const ck_kernels *kernels;
    const char *options;    /* for the OpenCL compiler */
    const char *extensions; /* that the device must have, between spaces */
    const ck_value *values;
    int value_count;
    const ck_expression *preconditions; /* over dimensions and params; all must hold */
    int precondition_count;
    const ck_buffer *buffers; /* in the order of ck_role */
    int buffer_count;
    const ck_step *steps;
    int step_count;
} ck_program;

#pragma GCC visibility push(hidden)

extern const ck_backend ck_opencl, ck_cuda;

/* `params` is the library's struct of params. `buffers` is a struct of pointers, one for each of
 * the program's buffers up to the last constant. The generated header describes each call. */
void ck_defaults(const ck_program *program, void *params);
crosskern_status ck_open(ck_runtime **rt, const ck_program *program,
                         const crosskern_options *options);
crosskern_status ck_run(ck_runtime *rt, const void *params, const void *buffers);
crosskern_status ck_map(ck_runtime *rt, const void *params, void *buffers);
crosskern_status ck_run_mapped(ck_runtime *rt, const void *params, void *buffers);
crosskern_status ck_enqueue(ck_runtime *rt, const void *params, const void *buffers);
crosskern_status ck_wait(ck_runtime *rt);
void ck_reset(ck_runtime *rt);
size_t ck_bytes(ck_runtime *rt, const void *params, const char *buffer);
size_t ck_events(const ck_runtime *rt, const crosskern_event **events);
const char *ck_device_name(const ck_runtime *rt);
const char *ck_error(const ck_runtime *rt);
void ck_close(ck_runtime *rt);

/* The executable. */
int ck_main(const ck_program *program, int argc, char **argv);

#pragma GCC visibility pop

#endif
