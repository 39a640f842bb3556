/* The executable's command line. */
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include "main.h"

#include <getopt.h>
#include <stdlib.h>

enum { EXIT_BAD_INPUT = 2, GO_ON = -1 };

static void list_buffers(const ck_program *program, const char *title, unsigned roles)
{
    for (int i = 0; i < program->buffer_count; i++) {
        const ck_buffer *buffer = &program->buffers[i];
        if (!(roles & 1u << buffer->role))
            continue;
        printf("%s  %-16s %c%zu[", title, buffer->name, ck_kind_of(buffer->type),
               8 * ck_size_of(buffer->type));
        for (int axis = 0; axis < CK_MOST_AXES && buffer->shape[axis]; axis++)
            printf("%s%s", axis ? ", " : "", buffer->shape[axis]);
        puts("]");
        title = "";
    }
}

static void print_help(const ck_program *program)
{
    const char *title = "\nparams:\n";
    printf("usage: %s --input NAME=FILE.npy ... [options]\n%s\n\n"
           "  --input NAME=FILE  an input, or a replacement for a constant\n"
           "  --set NAME=VALUE   a param, or a dimension that no input gives\n"
           "  --out FOLDER       where each output goes as NAME.npy (default: here)\n"
           "  --timing           print the time of each transfer and kernel\n"
           "  --device TEXT      part of a device's name, or its index\n"
           "  --allow-cpu        take a CPU device when there is no GPU\n"
           "  --cache FOLDER     keep compiled kernels there\n"
           "  --lock FILE        take turns on the GPU with others who lock this file\n"
           "  --holder TEXT      what to tell those who wait for the lock\n"
           "  --serve            take crosskern's stream of jobs on standard input\n",
           program->name, program->description);
    list_buffers(program, "\ninputs:\n", 1 << CK_INPUT | 1 << CK_INOUT);
    list_buffers(program, "\noutputs:\n", 1 << CK_OUTPUT | 1 << CK_INOUT);
    list_buffers(program, "\nconstants:\n", 1 << CK_CONSTANT);
    for (int i = 0; i < program->value_count; i++) {
        const ck_value *value = &program->values[i];
        if (value->kind != CK_PARAM)
            continue;
        printf("%s  %-16s %c%zu%s\n", title, value->name, ck_kind_of(value->type),
               8 * ck_size_of(value->type), value->required ? ", required" : "");
        title = "";
    }
}

static int read_command(const ck_program *program, int argc, char **argv, ck_command *command)
{
    static const struct option flags[] = {
        {"input", required_argument, NULL, 'i'},  {"set", required_argument, NULL, 's'},
        {"out", required_argument, NULL, 'o'},    {"timing", no_argument, NULL, 't'},
        {"device", required_argument, NULL, 'd'}, {"allow-cpu", no_argument, NULL, 'a'},
        {"cache", required_argument, NULL, 'c'},  {"lock", required_argument, NULL, 'l'},
        {"holder", required_argument, NULL, 'w'}, {"serve", no_argument, NULL, 'S'},
        {"help", no_argument, NULL, 'h'},         {NULL, 0, NULL, 0},
    };
    char **inputs = command->inputs, **settings = command->settings;
    int flag;
    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) != -1 && flag != '?') {
        switch (flag) {
        case 'i': *inputs++ = optarg; break;
        case 's': *settings++ = optarg; break;
        case 'o': command->out = optarg; break;
        case 't': command->options.timing = 1; break;
        case 'd': command->options.device = optarg; break;
        case 'a': command->options.allow_cpu = 1; break;
        case 'c': command->options.cache_folder = optarg; break;
        case 'l': command->lock = optarg; break;
        case 'w': command->holder = optarg; break;
        case 'S': command->serve = true; break;
        default: print_help(program); return 0;
        }
    }
    if (flag == -1 && optind == argc)
        return GO_ON;
    if (flag == -1)
        fprintf(stderr, "%s: '%s' follows no option\n", program->name, argv[optind]);
    fprintf(stderr, "hint: see %s --help\n", program->name);
    return EXIT_BAD_INPUT;
}

int ck_main(const ck_program *program, int argc, char **argv)
{
    char **lists = calloc(2 * (size_t)argc, sizeof *lists);
    if (!lists)
        return EXIT_FAILURE;
    ck_command command = {.out = ".", .inputs = lists, .settings = lists + argc};
    int status = read_command(program, argc, argv, &command);
    if (status == GO_ON)
        status = command.serve ? ck_serve(program, &command) : ck_by_hand(program, &command);
    free(lists);
    return status;
}
