/* Compiled kernels on disk. A file that is damaged, or of another format, is only a miss. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#include "runtime.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FILES = 256, MOST_BYTES = 16 << 20 };

static const char FORMAT[8] = "ckbin 1", SUFFIX[] = ".ckbin";

typedef struct {
    char format[8];
    uint64_t size, checksum;
} header;

/* FNV-1a. It guards against accidents: only the folder's owner writes here. */
uint64_t ck_hash(uint64_t seed, const void *data, size_t size)
{
    uint64_t hash = seed ^ UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool path_of(char path[PATH_MAX], const char *folder, uint64_t key, const char *tail)
{
    return snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%s%s", folder, key, SUFFIX, tail) < PATH_MAX;
}

void *ck_cache_load(const char *folder, uint64_t key, size_t *size)
{
    char path[PATH_MAX];
    FILE *file = path_of(path, folder, key, "") ? fopen(path, "rbe") : NULL;
    if (!file)
        return NULL;
    header head;
    void *data = NULL;
    if (fread(&head, sizeof head, 1, file) == 1 && !memcmp(head.format, FORMAT, sizeof FORMAT) &&
        head.size > 0 && head.size <= MOST_BYTES && (data = malloc(*size = (size_t)head.size)) &&
        fread(data, *size, 1, file) == 1 && ck_hash(key, data, *size) == head.checksum) {
        futimens(fileno(file), NULL);
    } else {
        free(data);
        data = NULL;
    }
    fclose(file);
    return data;
}

/* Removes the file that was used longest ago if `more` bytes would not fit. */
static bool evict_one(DIR *listing, size_t more)
{
    char oldest[NAME_MAX + 1] = "";
    time_t oldest_time = 0;
    uint64_t files = 1, bytes = more;
    rewinddir(listing);
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct stat file;
        if (!strstr(entry->d_name, SUFFIX) ||
            fstatat(dirfd(listing), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        files++;
        bytes += (uint64_t)file.st_size;
        if (!oldest[0] || file.st_mtime < oldest_time) {
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
            oldest_time = file.st_mtime;
        }
    }
    return (files > MOST_FILES || bytes > MOST_BYTES) && unlinkat(dirfd(listing), oldest, 0) == 0;
}

void ck_cache_store(const char *folder, uint64_t key, const void *data, size_t size)
{
    char path[PATH_MAX], draft[PATH_MAX];
    if (size > MOST_BYTES - sizeof(header) || !path_of(path, folder, key, "") ||
        !path_of(draft, folder, key, ".XXXXXX"))
        return;
    mkdir(folder, 0700);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    while (evict_one(listing, sizeof(header) + size))
        continue;
    closedir(listing);

    header head = {.size = size, .checksum = ck_hash(key, data, size)};
    memcpy(head.format, FORMAT, sizeof FORMAT);
    int fd = mkstemp(draft);
    if (fd < 0)
        return;
    bool whole = write(fd, &head, sizeof head) == (ssize_t)sizeof head &&
                 write(fd, data, size) == (ssize_t)size;
    if (close(fd) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
}
