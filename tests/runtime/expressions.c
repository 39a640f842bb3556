/* Evaluates the lines of standard input with a, ab and c from the command line. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

int main(int argc, char **argv)
{
    static const ck_value values[] = {
        {.name = "a", .type = CK_I64}, {.name = "ab", .type = CK_I8}, {.name = "c", .type = CK_U32}};
    static const ck_program program = {.values = values, .value_count = CK_COUNT(values)};
    static ck_bits bits[CK_COUNT(values)];
    static ck_runtime rt = {.program = &program, .values = bits};
    static char line[65536];
    for (int i = 1; i < argc; i++)
        ck_set_value(&rt, i - 1, (ck_bits)strtoll(argv[i], NULL, 10));
    while (fgets(line, sizeof line, stdin)) {
        int64_t result;
        line[strcspn(line, "\n")] = '\0';
        ck_clear_failure(&rt);
        if (ck_evaluate(&rt, line, &result))
            printf("%" PRId64 "\n", result);
        else
            puts(strrchr(rt.message, '\'') + 2);
    }
    return 0;
}
