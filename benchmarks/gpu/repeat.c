/* Back-to-back calls, made from C because Python would cost more than the fastest of them. */
typedef int (*enqueue_fn)(void *handle, const void *params, void *const *buffers);

/* `sets` holds `set_count` sets of `set_size` buffers, which take turns. */
int repeat(enqueue_fn enqueue, void *handle, const void *params, void *const *sets, int set_size,
           int set_count, int first, int calls)
{
    int status = 0;
    for (int call = first; call < first + calls && !status; call++)
        status = enqueue(handle, params, sets + call % set_count * set_size);
    return status;
}
