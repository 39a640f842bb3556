/*
 * Look for every wanted name in every known folder, until no file adds a name or a folder.
 * That covers whatever any loader could pick; which one it does pick is worked out elsewhere.
 */
#include "probe.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_NAMES = 4096, MOST_FOLDERS = 4096, DEEPEST = 24 };

static List folders, subfolders, tokens, patterns, names;
static size_t names_tried[MOST_FOLDERS], patterns_tried[MOST_FOLDERS];
static void *visited, *inspected;
static bool in_program, found[MOST_NAMES];

static bool visit_file(const char *path)
{
    char real[PATH_MAX], origin[PATH_MAX];
    struct stat status;
    if (lstat(path, &status) || !follow(path, real))
        return false;
    if (!first_time(&visited, path))
        return true;
    snprintf(origin, sizeof origin, "%s", path);
    char *slash = strrchr(origin, '/');
    if (slash)
        *slash = '\0';
    else
        strcpy(origin, ".");
    inspect_file(real, origin, first_time(&inspected, real), in_program);
    return true;
}

static bool add_one_folder(const char *path, char real[PATH_MAX])
{
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode) && follow(path, real) &&
           folders.count < MOST_FOLDERS && list_add_new(&folders, real);
}

static void add_folder(const char *path)
{
    char real[PATH_MAX], below[PATH_MAX], unused[PATH_MAX];
    if (add_one_folder(*path ? path : ".", real))
        for (size_t i = 0; i < subfolders.count; i++)
            if (join(below, real, subfolders.items[i]))
                add_one_folder(below, unused);
}

void add_folders(const char *pattern)
{
    each_match(pattern, add_folder);
}

void add_subfolder(const char *name)
{
    list_add_new(&subfolders, name);
}

void add_token(const char *assignment)
{
    if (strchr(assignment, '='))
        list_add(&tokens, assignment);
}

void add_pattern(const char *pattern)
{
    list_add_new(&patterns, pattern);
}

/* The length of $NAME or ${NAME} at `text`, or 0. */
static size_t token_length(const char *text, const char *name, size_t length)
{
    if (text[0] != '$')
        return 0;
    if (text[1] == '{')
        return !strncmp(text + 2, name, length) && text[2 + length] == '}' ? length + 3 : 0;
    return strncmp(text + 1, name, length) ? 0 : length + 1;
}

static bool expand(char path[PATH_MAX], const char *text, const char *origin)
{
    size_t used = 0;
    while (*text) {
        const char *value = origin;
        size_t skip = token_length(text, "ORIGIN", strlen("ORIGIN"));
        for (size_t i = 0; !skip && i < tokens.count; i++) {
            value = strchr(tokens.items[i], '=') + 1;
            skip = token_length(text, tokens.items[i], (size_t)(value - 1 - tokens.items[i]));
        }
        size_t length = skip ? strlen(value) : 1;
        if (used + length >= PATH_MAX)
            return false;
        memcpy(path + used, skip ? value : text, length);
        used += length;
        text += skip ? skip : 1;
    }
    path[used] = '\0';
    return true;
}

void add_run_path(const char *list, const char *origin)
{
    char path[PATH_MAX], *copy = must(strdup(list));
    for (char *at = copy, *folder; (folder = strsep(&at, ":"));)
        if (expand(path, folder, origin))
            add_folder(path);
    free(copy);
}

void want_from(const char *name, const char *origin)
{
    char path[PATH_MAX];
    if (*name && names.count < MOST_NAMES && expand(path, name, origin))
        list_add_new(&names, path);
}

void want(const char *name)
{
    want_from(name, ".");
}

static bool matches(const char *name, size_t first_pattern)
{
    for (size_t i = first_pattern; i < patterns.count; i++)
        if (!fnmatch(patterns.items[i], name, 0))
            return true;
    return false;
}

static void try_patterns(size_t folder)
{
    char path[PATH_MAX];
    DIR *listing = opendir(folders.items[folder]);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (matches(entry->d_name, patterns_tried[folder]) &&
            join(path, folders.items[folder], entry->d_name))
            visit_file(path);
    if (listing)
        closedir(listing);
    patterns_tried[folder] = patterns.count;
}

static void try_everything(void)
{
    char path[PATH_MAX];
    for (bool busy = true; busy;) {
        busy = false;
        for (size_t folder = 0; folder < folders.count; folder++) {
            if (patterns_tried[folder] < patterns.count) {
                try_patterns(folder);
                busy = true;
            }
            for (; names_tried[folder] < names.count; busy = true) {
                size_t index = names_tried[folder]++;
                const char *name = names.items[index];
                if (strchr(name, '/'))
                    found[index] = visit_file(name);
                else if (join(path, folders.items[folder], name) && visit_file(path))
                    found[index] = true;
            }
        }
    }
}

/* Where libx.so.1 is nowhere, libx.so* may be the file without its link, or another version. */
void settle(const char *unused)
{
    (void)unused;
    try_everything();
    for (size_t i = 0; i < names.count; i++) {
        const char *slash = strrchr(names.items[i], '/');
        const char *name = slash ? slash + 1 : names.items[i], *suffix = strstr(name, ".so");
        char pattern[NAME_MAX + 8];
        if (!found[i] && suffix && suffix - name < NAME_MAX && !strpbrk(name, "*?[")) {
            snprintf(pattern, sizeof pattern, "%.*s.so*", (int)(suffix - name), name);
            add_pattern(pattern);
        }
    }
    try_everything();
}

/* A program and its own libraries are also read for what they may open with dlopen. */
void want_program(const char *path)
{
    char real[PATH_MAX];
    if (!follow(path, real))
        return;
    in_program = true;
    visit_file(real);
    settle("");
    in_program = false;
}

static void search(const char *folder, int depth)
{
    static const char *const unreal[] = {"/proc", "/sys", "/dev"};
    for (size_t i = 0; i < sizeof unreal / sizeof *unreal; i++)
        if (!strcmp(folder, unreal[i]))
            return;
    char path[PATH_MAX];
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || !join(path, folder, name))
            continue;
        struct stat status;
        if (entry->d_type == DT_DIR ||
            (entry->d_type == DT_UNKNOWN && !lstat(path, &status) && S_ISDIR(status.st_mode))) {
            if (depth < DEEPEST)
                search(path, depth + 1);
        } else if (strstr(name, ".so")) {
            bool wanted = matches(name, 0);
            for (size_t i = 0; !wanted && i < names.count; i++)
                wanted = !strcmp(name, names.items[i]);
            if (wanted)
                add_folder(folder);
        }
    }
    if (listing)
        closedir(listing);
}

void search_disk(const char *root)
{
    search(root, 0);
    settle("");
}
