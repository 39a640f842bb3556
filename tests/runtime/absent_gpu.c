/* A driver's first call, as it answers on a machine with no GPU or with the toolkit's stub. */
#include <stdlib.h>

int cuInit(unsigned flags)
{
    (void)flags;
    return atoi(getenv("CUDA_SAYS"));
}
