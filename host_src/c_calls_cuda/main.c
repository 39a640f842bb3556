#include <stdio.h>

#include "twice.h"

int main(void)
{
    int values[] = {2, 3};
    printf("before: {%d, %d}\n", values[0], values[1]);

    const char *error = twice(values, 2);
    if (error) {
        fprintf(stderr, "CUDA failed: %s\n", error);
        return 1;
    }
    printf("after: {%d, %d}\n", values[0], values[1]);
    return 0;
}
