/* One application with an OpenCL library and a CUDA one. Prints what each has to say. */
#include <stdio.h>

#include "equalize.h"
#include "vector_add.h"

int main(void)
{
    equalize_handle *equalize;
    vector_add_handle *add;
    crosskern_status status = equalize_open(&equalize, NULL);
    printf("%d %s\n", status, equalize_error(equalize));

    float a = 2, b = 3, c = 0;
    vector_add_open(&add, NULL);
    vector_add_run(add, &(vector_add_params){.n = 1}, &(vector_add_buffers){&a, &b, &c});
    printf("sum %g %s\n", c, vector_add_error(add));
    vector_add_close(add);
    equalize_close(equalize);
    return 0;
}
