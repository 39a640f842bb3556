/* What a file holds that no ELF table lists. */
#include "probe.h"

#include <stdio.h>
#include <string.h>

enum { MOST_MENTIONS = 32, LONGEST_MENTION = 200, DIGESTED_END = 256 << 10, MOST_GPU_CODE = 4096 };

static List words;

void add_mention(const char *word)
{
    if (*word)
        list_add_new(&words, word);
}

static bool in_a_name(unsigned char letter)
{
    return letter > ' ' && letter < 127;
}

/* Whole strings without spaces that hold one of the words: names that may go to dlopen. */
void report_mentions(const unsigned char *data, size_t size)
{
    const unsigned char *end = data + size;
    for (size_t i = 0; i < words.count; i++) {
        const unsigned char *at = data;
        for (int tries = 0; tries < MOST_MENTIONS; tries++) {
            at = memmem(at, (size_t)(end - at), words.items[i], strlen(words.items[i]));
            if (!at)
                break;
            const unsigned char *start = at;
            while (start > data && in_a_name(start[-1]))
                start--;
            while (at < end && in_a_name(*at))
                at++;
            if (at == end || *at || at - start > LONGEST_MENTION ||
                (start > data && start[-1] == ' '))
                continue;
            put_pair("mention", (const char *)start);
            if (strstr((const char *)start, ".so"))
                want((const char *)start);
        }
    }
}

static uint64_t little(const unsigned char *at, int size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | at[size];
    return value;
}

/* The targets of the CUDA fat binaries in a program, as sm_75 or compute_75. */
void report_gpu_code(const unsigned char *data, size_t size)
{
    static const unsigned char header[] = {0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0};
    enum { HEADER = 16, ENTRY = 32, PTX = 1, CUBIN = 2 };
    const unsigned char *end = data + size, *at = data;
    int allowance = MOST_GPU_CODE;
    while ((at = memmem(at, (size_t)(end - at), header, sizeof header)) && end - at > HEADER) {
        uint64_t left = little(at + 8, 8);
        at += HEADER;
        while (left >= ENTRY && left <= (uint64_t)(end - at) && allowance-- > 0) {
            uint64_t kind = little(at, 2), length = little(at + 4, 4) + little(at + 8, 8);
            if ((kind != PTX && kind != CUBIN) || length < ENTRY || length > left)
                break;
            char name[32];
            snprintf(name, sizeof name, "%s_%u", kind == PTX ? "compute" : "sm",
                     (unsigned)little(at + 28, 4));
            put_pair("gpu-code", name);
            at += length;
            left -= length;
        }
    }
}

/* Tells two builds of a driver from two copies of one. The build id is near the start. */
void report_digest(const unsigned char *data, size_t size)
{
    uint32_t digest = 2166136261u;
    for (size_t i = 0; i < size; i++) {
        if (i == DIGESTED_END && size > 2 * DIGESTED_END)
            i = size - DIGESTED_END;
        digest = (digest ^ data[i]) * 16777619u;
    }
    char text[32];
    snprintf(text, sizeof text, "%zx-%08x", size, (unsigned)digest);
    put_pair("digest", text);
}
