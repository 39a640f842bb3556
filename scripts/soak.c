/* Prints a checksum of the files that came with its release, so a mix of two would show.
   Asked to, it then waits for a reboot. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    uint32_t low = 1, high = 0;
    for (int i = 0; i < 4; i++) {
        char name[16];
        snprintf(name, sizeof name, "data/%d", i);
        FILE *file = fopen(name, "rb");
        if (!file)
            return 1;
        for (int byte; (byte = getc_unlocked(file)) != EOF;) {
            low = (low + (uint32_t)byte) % 65521;
            high = (high + low) % 65521;
        }
        fclose(file);
    }
    printf("%lu\n", (unsigned long)(high << 16 | low));
    fflush(stdout);
    if (unlink("/tmp/soak-waits") == 0)
        pause();
    return 0;
}
