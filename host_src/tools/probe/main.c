/*
 * probe do ORDER VALUE ...             look at files and run trials, in the order given
 * probe opencl|cuda LIBRARY gpu|any list|run     try one driver; records go to descriptor 3
 */
#include "probe.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void change_folder(const char *folder)
{
    if (chdir(folder))
        put_pair("no-folder", folder);
}

static const struct {
    const char *name;
    void (*obey)(const char *value);
} orders[] = {
    {"cd", change_folder},        {"look", look},             {"read", read_files},
    {"folder", add_folders},      {"token", add_token},       {"match", add_pattern},
    {"subfolder", add_subfolder}, {"mention", add_mention},   {"want", want},
    {"program", want_program},    {"settle", settle},         {"search", search_disk},
    {"trial", trial_begin},       {"arg", trial_argument},    {"env", trial_variable},
    {"seconds", trial_seconds},   {"link", trial_link},       {"file", trial_file},
    {"is", trial_content},        {"run", trials_run},
};

static int obey(char **words)
{
    const size_t known = sizeof orders / sizeof *orders;
    records_to(STDOUT_FILENO);
    for (; words[0]; words += 2) {
        size_t i = 0;
        while (i < known && strcmp(orders[i].name, words[0]))
            i++;
        if (i == known || !words[1]) {
            fprintf(stderr, "bad order: %s\n", words[0]);
            return 2;
        }
        orders[i].obey(words[1]);
    }
    put_pair("done", "");
    put_flush();
    return 0;
}

int main(int count, char **words)
{
    if (count >= 2 && !strcmp(words[1], "do"))
        return obey(words + 2);
    if (count != 5) {
        fputs("crosskern runs this program: use `crosskern probe`\n", stderr);
        return 2;
    }
    records_to(3);
    bool run_kernel = !strcmp(words[4], "run");
    int status = strcmp(words[1], "cuda")
                     ? try_opencl(words[2], !strcmp(words[3], "gpu"), run_kernel)
                     : try_cuda(words[2], run_kernel);
    put_step("");
    fflush(NULL);
    _exit(status); /* Drivers that work are known to crash or hang in their exit handlers. */
}
