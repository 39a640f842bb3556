/* Prints before main, as a driver does when it is loaded. */
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void announce(void)
{
    static const char banner[] = "\xff\0 crosskern-serve 9, with no newline";
    if (write(STDOUT_FILENO, banner, sizeof banner) > 0)
        printf("buffered banner");
}
