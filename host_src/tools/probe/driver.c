/* What trials of both GPU APIs share. */
#include "probe.h"

#include <dlfcn.h>

void *load_driver(const char *library)
{
    put_step("dlopen");
    void *handle = dlopen(library, RTLD_LAZY | RTLD_GLOBAL);
    if (!handle)
        put_pair("load-error", dlerror());
    return handle;
}

bool succeeded(const char *call, int status)
{
    if (status) {
        put_text("failed");
        put_text(call);
        put_number(status);
        put_end();
    }
    return !status;
}

/* Both test kernels write 3 * i + 1 at index i. */
bool report_counted(const int *values, int count)
{
    int right = 0;
    while (right < count && values[right] == 3 * right + 1)
        right++;
    put_pair("result", right == count ? "right" : "wrong");
    return right == count;
}
