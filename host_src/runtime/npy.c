/* NumPy's .npy files, of plain numbers. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#include "main.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_HEADER_BYTES = 4096, ALIGNMENT = 64 };

static const char MAGIC[] = "\x93NUMPY";

static bool read_header(FILE *file, char header[MOST_HEADER_BYTES])
{
    unsigned char start[8];
    uint32_t length = 0;
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, MAGIC, strlen(MAGIC)) != 0 ||
        fread(&length, start[6] == 1 ? 2 : 4, 1, file) != 1 || length >= MOST_HEADER_BYTES)
        return false;
    header[length] = '\0';
    return fread(header, length, 1, file) == 1;
}

static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool read_shape(const char *text, ck_npy *npy)
{
    if (*text++ != '(')
        return false;
    for (char *end; *text != ')'; text = end + strspn(end, "L, ")) {
        long long size = strtoll(text, &end, 10);
        if (end == text || size < 0 || size > INT32_MAX || npy->axes == CK_MOST_AXES)
            return false;
        npy->shape[npy->axes++] = size;
    }
    return true;
}

bool ck_npy_open(ck_runtime *rt, const ck_buffer *buffer, const char *path, ck_npy *npy)
{
    char header[MOST_HEADER_BYTES], order, kind[2];
    size_t size;
    npy->path = path;
    if (!(npy->file = fopen(path, "rbe")))
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "cannot read %s: %s", path, strerror(errno));
    if (!read_header(npy->file, header) || !read_shape(value_of(header, "shape"), npy) ||
        sscanf(value_of(header, "descr"), "%c%1[uif]%2zu", &order, kind, &size) != 3)
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "%s is not an .npy file of plain numbers", path);
    if (*kind != ck_kind_of(buffer->type) || size != ck_size_of(buffer->type))
        return ck_fail(rt, CROSSKERN_BAD_ARGUMENT,
                       "%s holds %c%zu, and '%s' is %c%zu\nhint: convert it with numpy's astype",
                       path, *kind, 8 * size, buffer->name, ck_kind_of(buffer->type),
                       8 * ck_size_of(buffer->type));
    npy->swapped = order == '>';
    npy->fortran_order = *value_of(header, "fortran_order") == 'T';
    return true;
}

/* Where the value that a Fortran-ordered file has at `position` belongs in C order. */
static size_t transposed(const ck_npy *npy, size_t position)
{
    size_t index = 0;
    for (int axis = 0; axis < npy->axes; axis++) {
        size_t size = (size_t)npy->shape[axis];
        index = index * size + position % size;
        position /= size;
    }
    return index;
}

static bool read_rearranged(const ck_npy *npy, const ck_slot *slot)
{
    size_t size = ck_size_of(slot->buffer->type);
    for (size_t position = 0; position < slot->bytes / size; position++) {
        char value[sizeof(ck_bits)], *place = slot->view;
        if (fread(value, size, 1, npy->file) != 1)
            return false;
        place += size * (npy->fortran_order ? transposed(npy, position) : position);
        for (size_t i = 0; i < size; i++)
            place[i] = value[npy->swapped ? size - 1 - i : i];
    }
    return true;
}

bool ck_npy_read(ck_runtime *rt, const ck_npy *npy, const ck_slot *slot)
{
    bool whole = npy->swapped || npy->fortran_order
                     ? read_rearranged(npy, slot)
                     : fread(slot->view, 1, slot->bytes, npy->file) == slot->bytes;
    return whole || ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "%s is cut short", npy->path);
}

static bool write_array(FILE *file, const ck_slot *slot)
{
    char header[512];
    ck_type type = slot->buffer->type;
    int used = sprintf(header, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (",
                       ck_kind_of(type), ck_size_of(type));
    for (int axis = 0; axis < slot->axes; axis++)
        used += sprintf(header + used, "%" PRId64 ",",
                        axis == 0 && slot->counter >= 0 ? slot->valid_rows : slot->shape[axis]);
    used += sprintf(header + used, ")}");
    int before = (int)strlen(MAGIC) + 4;
    int length = (before + used + ALIGNMENT) / ALIGNMENT * ALIGNMENT - before;
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, length & 0xff, length >> 8, length - 1, header);
    fwrite(slot->view, 1, slot->valid_bytes, file);
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

/* An earlier result stays whole until the new one is. */
bool ck_npy_write(ck_runtime *rt, const char *folder, const ck_slot *slot)
{
    char path[PATH_MAX], draft[PATH_MAX];
    FILE *file = NULL;
    mkdir(folder, 0777);
    errno = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s/%s.npy", folder, slot->buffer->name) < PATH_MAX &&
        snprintf(draft, sizeof draft, "%s.%d", path, (int)getpid()) < PATH_MAX)
        file = fopen(draft, "wbe");
    if (file && write_array(file, slot) && rename(draft, path) == 0) {
        printf("wrote %s\n", path);
        return true;
    }
    ck_fail(rt, CROSSKERN_BAD_ARGUMENT, "cannot write %s: %s", path, strerror(errno));
    if (file)
        unlink(draft);
    return false;
}
