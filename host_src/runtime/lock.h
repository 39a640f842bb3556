/* Turns on the GPU, for all users of a board. The kernel frees a dead holder's lock. */
#ifndef CK_LOCK_H
#define CK_LOCK_H

typedef void ck_lock_waiting(const char *holder, void *context);

/* Returns a descriptor, and closing it ends the turn; or -1 with errno set. If the lock is taken,
 * `waiting` is first told by whom. That text comes from another user: do not trust it. */
int ck_lock_take(const char *path, const char *holder, ck_lock_waiting *waiting, void *context);

#endif
