/* Report paths one component at a time, so that the workstation can follow any link itself. */
#include "probe.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40, LONGEST_TEXT = 65536 };

static void *reported;

bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    int length = snprintf(path, PATH_MAX, "%s/%s", strcmp(folder, "/") ? folder : "", name);
    return length >= 0 && length < PATH_MAX;
}

static void report(const char *path, const struct stat *status, const char *target)
{
    if (!first_time(&reported, path))
        return;
    put_text("node");
    put_text(path);
    put_text(target);
    put_number(status->st_mode);
    put_number(status->st_uid);
    put_number(status->st_gid);
    put_number(status->st_size);
    put_number((long long)status->st_dev);
    put_number((long long)status->st_ino);
    put_number(4 * !access(path, R_OK) + 2 * !access(path, W_OK) + !access(path, X_OK));
    put_end();
}

/* Like realpath, and reports all that it passes. */
bool follow(const char *path, char real[PATH_MAX])
{
    char rest[PATH_MAX], next[PATH_MAX], target[PATH_MAX];
    if (path[0] == '/')
        strcpy(next, "/");
    else if (!getcwd(next, sizeof next))
        return false;
    if (!join(rest, next, path))
        return false;
    strcpy(real, "/");
    int links = 0;
    for (char *at = rest; at;) {
        const char *name = strsep(&at, "/");
        if (!*name || !strcmp(name, "."))
            continue;
        if (!strcmp(name, "..")) {
            char *slash = strrchr(real, '/');
            slash[slash == real] = '\0';
            continue;
        }
        struct stat status;
        if (!join(next, real, name) || lstat(next, &status))
            return false;
        ssize_t length = S_ISLNK(status.st_mode) ? readlink(next, target, PATH_MAX - 1) : 0;
        if (length < 0)
            return false;
        target[length] = '\0';
        report(next, &status, target);
        if (!length) {
            strcpy(real, next);
            continue;
        }
        if (++links > MOST_LINKS || !join(next, target, at ? at : ""))
            return false;
        if (target[0] == '/')
            strcpy(real, "/");
        at = strcpy(rest, next);
    }
    return true;
}

/* The first star that is not simply part of an existing name. */
static const char *wildcard(const char *pattern)
{
    char start[PATH_MAX];
    struct stat status;
    for (const char *star = pattern; (star = strchr(star, '*')); star++) {
        int length = (int)(star - pattern) + (int)strcspn(star, "/");
        snprintf(start, sizeof start, "%.*s", length, pattern);
        if (lstat(start, &status))
            return star;
    }
    return NULL;
}

/* glob() is no use here: old C libraries leave out the dangling links that we are looking for. */
void each_match(const char *pattern, void (*visit)(const char *path))
{
    const char *star = wildcard(pattern);
    if (!star || pattern[0] != '/' || strlen(pattern) >= PATH_MAX) {
        visit(pattern);
        return;
    }
    char folder[PATH_MAX], path[PATH_MAX], whole[PATH_MAX];
    strcpy(folder, pattern);
    char *name = memrchr(folder, '/', (size_t)(star - pattern));
    *name++ = '\0';
    char *rest = strchr(name, '/');
    if (rest)
        *rest++ = '\0';
    DIR *listing = opendir(*folder ? folder : "/");
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch(name, entry->d_name, FNM_PERIOD) || !join(path, folder, entry->d_name))
            continue;
        if (!rest)
            visit(path);
        else if (join(whole, path, rest))
            each_match(whole, visit);
    }
    closedir(listing);
}

static void look_at(const char *path)
{
    char real[PATH_MAX];
    struct stat status;
    if (!lstat(path, &status))
        follow(path, real);
}

void look(const char *pattern)
{
    if (strchr(pattern, '*')) {
        each_match(pattern, look_at);
    } else {
        char real[PATH_MAX];
        follow(pattern, real);
    }
}

static void read_file(const char *path)
{
    static char text[LONGEST_TEXT];
    char real[PATH_MAX];
    struct stat status;
    if (lstat(path, &status) || !follow(path, real) || stat(real, &status) ||
        !S_ISREG(status.st_mode))
        return;
    FILE *file = fopen(real, "r");
    if (!file)
        return;
    put_text("text");
    put_text(real);
    put_bytes(text, fread(text, 1, sizeof text, file));
    put_end();
    fclose(file);
}

void read_files(const char *pattern)
{
    each_match(pattern, read_file);
}
