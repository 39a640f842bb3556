/* The folder that a run works in: filled before, collected from afterwards, and removed. */
#include "supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 16, MOST_LISTED = 100000 };

/* nftw passes no context. */
static const struct job *walked;
static char *listed[MOST_LISTED];
static size_t listed_count;
static bool opened_a_folder;

static char piece[LARGEST_FRAME];

static bool copy_file(const char *from, const char *to, mode_t mode)
{
    int source = open(from, O_RDONLY);
    int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL, mode);
    ssize_t count = -1;
    while (copy >= 0 && (count = read(source, piece, sizeof piece)) > 0 &&
           ck_write_all(copy, piece, (size_t)count))
        continue;
    int error = errno;
    close(source);
    close(copy);
    errno = error;
    return count == 0;
}

/* Copies and not links, since a program may change what it was sent. */
static int copy_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    char copy[2 * PATH_MAX];
    snprintf(copy, sizeof copy, "%s%s", walked->work, path + strlen(walked->sent));
    if (kind == FTW_D)
        return place->level > 0 && mkdir(copy, 0755) != 0;
    return !copy_file(path, copy, file->st_mode & 0755);
}

bool folder_make(struct job *job)
{
    static char own[PATH_MAX], spare[] = "/tmp/crosskern-run-XXXXXX";
    walked = job;
    /* The store knows a live session's things by the process id that their names start with. */
    snprintf(own, sizeof own, "%s/%ld.run", job->work, (long)getpid());
    job->work = own;
    if (mkdir(own, 0700) != 0) {
        /* What is deployed still runs after the disk has filled up or become read-only. */
        int why = errno;
        if (!(job->work = mkdtemp(spare))) {
            errno = why;
            return fail(STDOUT_FILENO, "make the work folder", own);
        }
    }
    if (job->sent && access(job->sent, F_OK) == 0 &&
        nftw(job->sent, copy_entry, OPEN_FOLDERS, FTW_PHYS) != 0) {
        fail(STDOUT_FILENO, "copy the sent files into", job->work);
        folder_remove(job->work);
        return false;
    }
    return true;
}

static int list_entry(const char *path, const struct stat *entry, int kind, struct FTW *place)
{
    struct stat file;
    (void)entry;
    /* A link counts as the file it leads to. Pipes and devices might never end. */
    if (place->level == 0 || kind == FTW_D || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return 0;
    const char *name = path + strlen(walked->work) + 1;
    const uint64_t size = (uint64_t)file.st_size;
    errno = E2BIG;
    if (listed_count == MOST_LISTED || strlen(name) > PATH_MAX ||
        !(listed[listed_count++] = strdup(path)))
        return 1;
    memcpy(piece, &size, sizeof size);
    memcpy(piece + sizeof size, name, strlen(name));
    return !ck_write_frame(STDOUT_FILENO, LISTED, piece, sizeof size + strlen(name));
}

static bool send_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    ssize_t count = -1;
    while (fd >= 0 && (count = read(fd, piece, sizeof piece)) > 0 &&
           ck_write_frame(STDOUT_FILENO, DATA, piece, (size_t)count))
        continue;
    bool sent = count == 0 ? ck_write_frame(STDOUT_FILENO, FILE_END, NULL, 0)
                           : fail(STDOUT_FILENO, "read", path);
    close(fd);
    return sent;
}

/* The workstation chooses from a list, so it never gets a file that it did not ask for. */
bool folder_collect(const struct job *job, int signals)
{
    static unsigned char wanted[MOST_LISTED];
    walked = job;
    if (nftw(job->work, list_entry, OPEN_FOLDERS, FTW_PHYS) != 0)
        return fail(STDOUT_FILENO, "list the files in", job->work);
    bool going = ck_write_frame(STDOUT_FILENO, LIST_END, NULL, 0) &&
                 await_wanted(wanted, listed_count, job, signals);
    for (size_t i = 0; going && i < listed_count; i++)
        going = !wanted[i] || send_file(listed[i]);
    return going;
}

static int open_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)place;
    if ((kind == FTW_D || kind == FTW_DNR) && (file->st_mode & S_IRWXU) != S_IRWXU)
        opened_a_folder |= chmod(path, S_IRWXU) == 0;
    return 0;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    /* Neither links nor mounts are followed. Folders that the program closed are opened. */
    do {
        nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
        opened_a_folder = false;
        nftw(path, open_entry, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    } while (opened_a_folder);
}
