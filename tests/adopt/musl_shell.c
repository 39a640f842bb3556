/* Becomes /bin/sh on an emulated board, which then has a musl userland. */
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argc;
    return execv("/bin/busybox", argv);
}
