/*
 * Send just the parts of an ELF file that a loader reads, as a sparse copy: a few kilobytes of a
 * 40 MB driver. Nothing is judged here, so a damaged file only ends the copy early.
 */
#include "probe.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    START = 128,
    MOST_ENTRIES = 4096,
    LONGEST_NAME = 65536,
    LARGEST_TABLE = 1 << 20,
    LARGEST_ICD_LOADER = 2 << 20,
};

typedef struct {
    const unsigned char *data;
    uint64_t size;
    bool report;
    unsigned word; /* 4 or 8 */
    uint64_t segments, segment_count, dynamic, dynamic_count, strings, strings_size;
} Image;

static uint64_t number(const Image *image, uint64_t at, unsigned size)
{
    uint64_t value = 0;
    if (at > image->size || size > image->size - at)
        return 0;
    for (unsigned i = 0; i < size; i++)
        value = value << 8 | image->data[at + (image->data[EI_DATA] == 2 ? i : size - 1 - i)];
    return value;
}

static uint64_t within(const Image *image, uint64_t at, uint64_t length)
{
    return at >= image->size ? 0 : length < image->size - at ? length : image->size - at;
}

static void send(const Image *image, uint64_t at, uint64_t length)
{
    length = within(image, at, length < LARGEST_TABLE ? length : LARGEST_TABLE);
    if (!image->report || !length)
        return;
    put_text("range");
    put_number((long long)at);
    put_bytes(image->data + at, (size_t)length);
    put_end();
}

typedef struct {
    uint64_t type, offset, address, size;
} Segment;

static Segment segment(const Image *image, uint64_t index)
{
    unsigned word = image->word;
    uint64_t at = image->segments + index * (word == 8 ? 56 : 32);
    return (Segment){number(image, at, 4), number(image, at + word, word),
                     number(image, at + 2 * word, word), number(image, at + 4 * word, word)};
}

/* Where an address lies in the file; its size if nowhere. */
static uint64_t offset_of(const Image *image, uint64_t address)
{
    for (uint64_t i = 0; address && i < image->segment_count; i++) {
        Segment load = segment(image, i);
        if (load.type == PT_LOAD && address - load.address < load.size)
            return load.offset + address - load.address;
    }
    return image->size;
}

static uint64_t entry(const Image *image, uint64_t index, unsigned field)
{
    return number(image, image->dynamic + (2 * index + field) * image->word, image->word);
}

static uint64_t value_of(const Image *image, uint64_t tag)
{
    for (uint64_t i = 0; i < image->dynamic_count; i++)
        if (entry(image, i, 0) == tag)
            return entry(image, i, 1);
    return 0;
}

static const char *send_string(const Image *image, uint64_t index)
{
    uint64_t at = image->strings + index, room = within(image, at, LONGEST_NAME);
    const unsigned char *end = room ? memchr(image->data + at, 0, (size_t)room) : NULL;
    if (!end)
        return "";
    send(image, at, (uint64_t)(end - (image->data + at)) + 1);
    return (const char *)image->data + at;
}

static bool names(const Image *image, const char *word)
{
    uint64_t size = within(image, image->strings, image->strings_size);
    return size && memmem(image->data + image->strings, (size_t)size, word, strlen(word));
}

/* One link of a version chain, whose last field is the distance to the next. 0 at the end. */
static uint64_t send_link(const Image *image, uint64_t at, unsigned size, int *allowance)
{
    uint64_t distance = number(image, at + size - 4, 4);
    send(image, at, size);
    return distance && --*allowance > 0 ? at + distance : 0;
}

static void send_versions(const Image *image)
{
    int allowance = MOST_ENTRIES;
    uint64_t at = offset_of(image, value_of(image, DT_VERDEF));
    for (; at && at < image->size; at = send_link(image, at, 20, &allowance)) {
        uint64_t name = at + number(image, at + 12, 4);
        send(image, name, 8);
        send_string(image, number(image, name, 4));
    }
    at = offset_of(image, value_of(image, DT_VERNEED));
    for (; at && at < image->size; at = send_link(image, at, 16, &allowance)) {
        send_string(image, number(image, at + 4, 4));
        uint64_t need = at + number(image, at + 8, 4);
        for (; need; need = send_link(image, need, 16, &allowance))
            send_string(image, number(image, need + 8, 4));
    }
}

/* These tables have no stated size, but each ends before the next one starts. */
static bool send_symbols(const Image *image)
{
    static const uint64_t tags[] = {DT_SYMTAB, DT_HASH,   DT_GNU_HASH, DT_VERSYM,
                                    DT_REL,    DT_RELA,   DT_JMPREL,   DT_STRTAB,
                                    DT_VERDEF, DT_VERNEED, DT_INIT};
    enum { NEEDED_ALWAYS = 4, NEEDED_WITHOUT_EXPORTS = 7, ALL = sizeof tags / sizeof *tags };
    uint64_t starts[ALL], lengths[ALL];
    for (int i = 0; i < ALL; i++)
        starts[i] = offset_of(image, value_of(image, tags[i]));
    for (int i = 0; i < ALL; i++) {
        lengths[i] = within(image, starts[i], LARGEST_TABLE);
        for (int other = 0; other < ALL; other++)
            if (starts[other] > starts[i] && starts[other] - starts[i] < lengths[i])
                lengths[i] = starts[other] - starts[i];
    }
    if (image->strings_size > LARGEST_TABLE)
        return false;
    for (int i = 0; i < NEEDED_WITHOUT_EXPORTS; i++)
        if (i < NEEDED_ALWAYS || lengths[i] <= 4 * lengths[0] + 4096)
            send(image, starts[i], lengths[i]);
    send(image, image->strings, image->strings_size);
    return true;
}

static void send_headers(Image *image)
{
    unsigned word = image->word = image->data[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    image->segments = number(image, 24 + word, word);
    image->segment_count = number(image, 32 + 3 * word, 2) % 256;
    send(image, image->segments, image->segment_count * (word == 8 ? 56 : 32));
    for (uint64_t i = 0; i < image->segment_count; i++) {
        Segment found = segment(image, i);
        if (found.type == PT_INTERP || found.type == PT_DYNAMIC)
            send(image, found.offset, found.size);
        if (found.type == PT_DYNAMIC) {
            image->dynamic = found.offset;
            while (image->dynamic_count < MOST_ENTRIES && entry(image, image->dynamic_count, 0))
                image->dynamic_count++;
        }
    }
    image->strings = offset_of(image, value_of(image, DT_STRTAB));
    image->strings_size = value_of(image, DT_STRSZ);
}

static void inspect_elf(Image *image, const char *origin, bool in_program)
{
    send_headers(image);
    for (uint64_t i = 0; i < image->dynamic_count; i++) {
        uint64_t tag = entry(image, i, 0), value = entry(image, i, 1);
        if (tag == DT_NEEDED)
            want_from(send_string(image, value), origin);
        else if (tag == DT_RPATH || tag == DT_RUNPATH)
            add_run_path(send_string(image, value), origin);
        else if (tag == DT_SONAME)
            send_string(image, value);
    }
    if (!image->report)
        return;
    send_versions(image);
    size_t size = (size_t)image->size;
    bool speaks_gpu = names(image, "clGetPlatformI") || names(image, "cuInit") ||
                      names(image, "clGetExtensionFunctionAddress") || names(image, "clCreate");
    if (speaks_gpu && send_symbols(image))
        put_pair("symbols", "");
    if (speaks_gpu)
        report_digest(image->data, size);
    if (in_program && names(image, "dlopen"))
        put_pair("dlopens", "");
    if ((in_program && names(image, "dlopen")) || (speaks_gpu && size <= LARGEST_ICD_LOADER))
        report_mentions(image->data, size);
    if (in_program && !value_of(image, DT_SONAME))
        report_gpu_code(image->data, size);
}

void inspect_file(const char *real, const char *origin, bool report, bool in_program)
{
    struct stat status;
    if (stat(real, &status) || !S_ISREG(status.st_mode) || status.st_size > SSIZE_MAX)
        return;
    int file = open(real, O_RDONLY);
    if (file < 0)
        return;
    size_t size = (size_t)status.st_size;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
    close(file);
    if (data == MAP_FAILED)
        return;
    Image image = {.data = data, .size = size, .report = report};
    if (report)
        put_pair("content", real);
    send(&image, 0, START);
    if (size > EI_NIDENT && !memcmp(data, ELFMAG, SELFMAG))
        inspect_elf(&image, origin, in_program);
    if (size)
        munmap(data, size);
}
