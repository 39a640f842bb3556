/* The doctor's eyes on a board. It looks and tries; the workstation decides what it all means. */
#ifndef CROSSKERN_PROBE_H
#define CROSSKERN_PROBE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* record.c: a record is a line of fields, each written as LENGTH:BYTES. */
void records_to(int descriptor);
void put_bytes(const void *data, size_t size);
void put_text(const char *text);
void put_number(long long number);
void put_end(void);
void put_pair(const char *kind, const char *text);
void put_step(const char *call); /* sent at once, so that a crash or a hang can be placed */
void put_flush(void);

typedef struct {
    char **items;
    size_t count;
} List;

void *must(void *allocated);
void list_add(List *list, const char *text);
bool list_add_new(List *list, const char *text);
bool first_time(void **seen, const char *text);

/* paths.c */
bool join(char path[PATH_MAX], const char *folder, const char *name);
bool follow(const char *path, char real[PATH_MAX]);
void each_match(const char *pattern, void (*visit)(const char *path));
void look(const char *pattern);
void read_files(const char *pattern);

/* libraries.c */
void add_folders(const char *pattern);
void add_subfolder(const char *name);
void add_token(const char *assignment);
void add_pattern(const char *pattern);
void add_run_path(const char *folders, const char *origin);
void want(const char *name);
void want_from(const char *name, const char *origin);
void want_program(const char *path);
void settle(const char *unused);
void search_disk(const char *root);

/* elf_ranges.c, contents.c */
void inspect_file(const char *real, const char *origin, bool report, bool in_program);
void add_mention(const char *word);
void report_mentions(const unsigned char *data, size_t size);
void report_gpu_code(const unsigned char *data, size_t size);
void report_digest(const unsigned char *data, size_t size);

/* trials.c */
void trial_begin(const char *name);
void trial_argument(const char *word);
void trial_variable(const char *assignment);
void trial_seconds(const char *seconds);
void trial_link(const char *path);
void trial_file(const char *path);
void trial_content(const char *content);
void trials_run(const char *when);

/* opencl.c, cuda.c: 0 if a device of the wanted kind answers, and runs the kernel if asked to. */
int try_opencl(const char *library, bool need_gpu, bool run_kernel);
int try_cuda(const char *library, bool run_kernel);

/* driver.c */
bool report_counted(const int *values, int count);
void *load_driver(const char *library);
bool succeeded(const char *call, int status);

#endif
